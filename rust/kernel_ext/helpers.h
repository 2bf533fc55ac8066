/* SPDX-License-Identifier: GPL-2.0 */

#include <linux/debugfs.h>
#include <linux/dma-mapping.h>
#include <linux/fault-inject.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/uio.h>
#include <linux/utsname.h>
#include <linux/vmalloc.h>

void kernel_ext_fault_attr_init(struct fault_attr *attr);
bool kernel_ext_should_fail(struct fault_attr *attr);
struct dentry *kernel_ext_fault_dir(const char *name, struct dentry *parent,
				    struct fault_attr *attr);
u32 kernel_ext_random_below(u32 bound);
void kernel_ext_dump_stack(void);
void kernel_ext_dbg(struct device *device, const void *message);
void kernel_ext_host_name(char *name, size_t size);

struct dentry *kernel_ext_debugfs_lookup(const char *name);
struct dentry *kernel_ext_debugfs_dir(const char *name, struct dentry *parent);
struct dentry *kernel_ext_debugfs_symlink(const char *name, struct dentry *parent,
					  const char *target);
void kernel_ext_debugfs_file(const char *name, umode_t mode, struct dentry *parent, void *data,
			     const struct file_operations *fops);
void kernel_ext_debugfs_remove(struct dentry *dentry);
struct dentry *kernel_ext_dget(struct dentry *dentry);

bool kernel_ext_is_admin(void);
unsigned int kernel_ext_online_cores(void);
int kernel_ext_numa_node(struct device *device);
int kernel_ext_spread_irq(unsigned int irq, unsigned int nth, struct device *device);
const struct iovec *kernel_ext_user_vectors(const struct iov_iter *iter, size_t *count);

int kernel_ext_charge_pinned(struct mm_struct *mm, size_t pages);
void kernel_ext_uncharge_pinned(struct mm_struct *mm, size_t pages);
int kernel_ext_pin_pages(size_t start, int count, bool writable, struct page **pages);
size_t kernel_ext_page_to_pfn(struct page *page);
void *kernel_ext_page_address(struct page *page);
void kernel_ext_zero_page(void *address);
int kernel_ext_map_pages(struct device *device, struct page *first, size_t size,
			 dma_addr_t *address);
void kernel_ext_unmap_pages(struct device *device, dma_addr_t address, size_t size);

struct page *kernel_ext_alloc_dma_pages(struct device *device, size_t size, dma_addr_t *address);
void kernel_ext_free_dma_pages(struct device *device, size_t size, struct page *first,
			       dma_addr_t address);
void *kernel_ext_vzalloc_accounted(size_t size);
void kernel_ext_vma_map_pfns(struct vm_area_struct *vma, bool uncached, bool write_combining);
