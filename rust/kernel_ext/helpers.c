// SPDX-License-Identifier: GPL-2.0

/* Each of these is a macro, an inline function, or a stub in some configuration. */
#include <linux/capability.h>
#include <linux/interrupt.h>
#include <linux/sched/signal.h>
#include <linux/topology.h>

#include "helpers.h"

void kernel_ext_fault_attr_init(struct fault_attr *attr)
{
#ifdef CONFIG_FAULT_INJECTION
	*attr = (struct fault_attr){ .interval = 1, .require_end = ULONG_MAX, .stacktrace_depth = 32 };
	ratelimit_state_init(&attr->ratelimit_state, 0, DEFAULT_RATELIMIT_BURST);
#endif
}

bool kernel_ext_should_fail(struct fault_attr *attr)
{
	return should_fail(attr, 1);
}

struct dentry *kernel_ext_fault_dir(const char *name, struct dentry *parent,
				    struct fault_attr *attr)
{
	return fault_create_debugfs_attr(name, parent, attr);
}

u32 kernel_ext_random_below(u32 bound)
{
	return get_random_u32_below(bound);
}

void kernel_ext_dump_stack(void)
{
	dump_stack();
}

void kernel_ext_dbg(struct device *device, const void *message)
{
	dev_dbg(device, "%pA\n", message);
}

void kernel_ext_host_name(char *name, size_t size)
{
	strscpy(name, init_utsname()->nodename, size);
}

struct dentry *kernel_ext_debugfs_lookup(const char *name)
{
	return debugfs_lookup(name, NULL);
}

struct dentry *kernel_ext_debugfs_dir(const char *name, struct dentry *parent)
{
	return debugfs_create_dir(name, parent);
}

struct dentry *kernel_ext_debugfs_symlink(const char *name, struct dentry *parent,
					  const char *target)
{
	return debugfs_create_symlink(name, parent, target);
}

void kernel_ext_debugfs_file(const char *name, umode_t mode, struct dentry *parent, void *data,
			     const struct file_operations *fops)
{
	debugfs_create_file(name, mode, parent, data, fops);
}

void kernel_ext_debugfs_remove(struct dentry *dentry)
{
	debugfs_remove(dentry);
}

struct dentry *kernel_ext_dget(struct dentry *dentry)
{
	return dget(dentry);
}

bool kernel_ext_is_admin(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

unsigned int kernel_ext_online_cores(void)
{
	unsigned int cpu, cores = 0;

	for_each_online_cpu(cpu)
		cores += cpumask_first(topology_sibling_cpumask(cpu)) == cpu;
	return cores;
}

int kernel_ext_numa_node(struct device *device)
{
	return dev_to_node(device);
}

int kernel_ext_spread_irq(unsigned int irq, unsigned int nth, struct device *device)
{
	return irq_set_affinity(irq, cpumask_of(cpumask_local_spread(nth, dev_to_node(device))));
}

/* Returns NULL unless @iter is at the start of a process's vectors. */
const struct iovec *kernel_ext_user_vectors(const struct iov_iter *iter, size_t *count)
{
	if (!user_backed_iter(iter) || iter->iov_offset)
		return NULL;
	*count = iter->nr_segs;
	return iter_iov(iter);
}

/* The count is the one that ib_core keeps for MRs, so both share the limit. */
int kernel_ext_charge_pinned(struct mm_struct *mm, size_t pages)
{
	u64 pinned = atomic64_add_return(pages, &mm->pinned_vm);

	if (pinned <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK))
		return 0;
	kernel_ext_uncharge_pinned(mm, pages);
	return -ENOMEM;
}

void kernel_ext_uncharge_pinned(struct mm_struct *mm, size_t pages)
{
	atomic64_sub(pages, &mm->pinned_vm);
}

int kernel_ext_pin_pages(size_t start, int count, bool writable, struct page **pages)
{
	return pin_user_pages_fast(start, count, FOLL_LONGTERM | (writable ? FOLL_WRITE : 0), pages);
}

size_t kernel_ext_page_to_pfn(struct page *page)
{
	return page_to_pfn(page);
}

/* Returns NULL for high memory, whose mappings do not last. */
void *kernel_ext_page_address(struct page *page)
{
	return PageHighMem(page) ? NULL : page_address(page);
}

void kernel_ext_zero_page(void *address)
{
	memset(address, 0, PAGE_SIZE);
}

int kernel_ext_map_pages(struct device *device, struct page *first, size_t size,
			 dma_addr_t *address)
{
	*address = dma_map_page_attrs(device, first, 0, size, DMA_FROM_DEVICE,
				      DMA_ATTR_REQUIRE_COHERENT);
	return dma_mapping_error(device, *address);
}

void kernel_ext_unmap_pages(struct device *device, dma_addr_t address, size_t size)
{
	dma_unmap_page_attrs(device, address, size, DMA_FROM_DEVICE, DMA_ATTR_REQUIRE_COHERENT);
}

/* dma_alloc_pages() would not refuse a device that needs syncs, which a process cannot make. */
struct page *kernel_ext_alloc_dma_pages(struct device *device, size_t size, dma_addr_t *address)
{
	gfp_t flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	struct page *first = alloc_pages_node(dev_to_node(device), flags, get_order(size));

	if (!first)
		return NULL;
	*address = dma_map_page_attrs(device, first, 0, size, DMA_BIDIRECTIONAL,
				      DMA_ATTR_REQUIRE_COHERENT);
	if (dma_mapping_error(device, *address)) {
		__free_pages(first, get_order(size));
		return NULL;
	}
	return first;
}

void kernel_ext_free_dma_pages(struct device *device, size_t size, struct page *first,
			       dma_addr_t address)
{
	dma_unmap_page_attrs(device, address, size, DMA_BIDIRECTIONAL, DMA_ATTR_REQUIRE_COHERENT);
	__free_pages(first, get_order(size));
}

void *kernel_ext_vzalloc_accounted(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

void kernel_ext_vma_map_pfns(struct vm_area_struct *vma, bool uncached, bool write_combining)
{
	vm_flags_set(vma, VM_IO | VM_PFNMAP | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	if (uncached)
		vma->vm_page_prot = pgprot_decrypted(pgprot_noncached(vma->vm_page_prot));
	if (write_combining)
		vma->vm_page_prot = pgprot_decrypted(pgprot_writecombine(vma->vm_page_prot));
}
