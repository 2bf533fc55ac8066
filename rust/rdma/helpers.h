/* SPDX-License-Identifier: GPL-2.0 */

#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>
#include <rdma/opa_smi.h>

/* bindgen cannot see through GENMASK(). */
static const u32 IB_QP_ATTR_STANDARD_BITS_MASK = IB_QP_ATTR_STANDARD_BITS;

struct ib_device *rdma_rs_alloc_device(size_t size);
void rdma_rs_set_parent(struct ib_device *device, struct device *parent);
