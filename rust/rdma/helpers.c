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
