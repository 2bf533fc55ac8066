/* SPDX-License-Identifier: GPL-2.0 */

#include <linux/random.h>
#include <linux/vmalloc.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/opa_smi.h>
#include <rdma/rvt-abi.h>
#include <rdma/uverbs_ioctl.h>

/* bindgen cannot see through GENMASK(). */
static const u32 IB_QP_ATTR_STANDARD_BITS_MASK = IB_QP_ATTR_STANDARD_BITS;

struct ib_device *rdma_rs_alloc_device(size_t size);
void rdma_rs_set_parent(struct ib_device *device, struct device *parent);

struct ib_udata *rdma_rs_bundle_udata(struct uverbs_attr_bundle *bundle);
struct ib_ucontext *rdma_rs_udata_context(struct ib_udata *udata);
void *rdma_rs_vmalloc_user(size_t size);
struct ib_umem *rdma_rs_umem_get(struct ib_device *device, size_t address, size_t size, int access);

bool rdma_rs_in_direct_map(size_t address);
void rdma_rs_copy(void *to, const void *from, size_t size);
dma_addr_t rdma_rs_map_for_reading(struct device *device, void *start, size_t size);
int rdma_rs_mapping_error(struct device *device, dma_addr_t address);
void rdma_rs_unmap_for_reading(struct device *device, dma_addr_t address, size_t size);
