// SPDX-License-Identifier: GPL-2.0

#include "helpers.h"

#ifndef CONFIG_INFINIBAND_VIRT_DMA
#error "Work requests are read by the CPU, which needs CONFIG_INFINIBAND_VIRT_DMA"
#endif

struct ib_device *rdma_rs_alloc_device(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

void rdma_rs_set_parent(struct ib_device *device, struct device *parent)
{
	device->dev.parent = parent;
}

struct ib_udata *rdma_rs_bundle_udata(struct uverbs_attr_bundle *bundle)
{
	return bundle ? &bundle->driver_udata : NULL;
}

struct ib_ucontext *rdma_rs_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

void *rdma_rs_vmalloc_user(size_t size)
{
	return vmalloc_user(size);
}

struct ib_umem *rdma_rs_umem_get(struct ib_device *device, size_t address, size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

bool rdma_rs_in_direct_map(size_t address)
{
	return virt_addr_valid((void *)address);
}

void rdma_rs_copy(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
}

dma_addr_t rdma_rs_map_for_reading(struct device *device, void *start, size_t size)
{
	return dma_map_single(device, start, size, DMA_TO_DEVICE);
}

int rdma_rs_mapping_error(struct device *device, dma_addr_t address)
{
	return dma_mapping_error(device, address);
}

void rdma_rs_unmap_for_reading(struct device *device, dma_addr_t address, size_t size)
{
	dma_unmap_single(device, address, size, DMA_TO_DEVICE);
}
