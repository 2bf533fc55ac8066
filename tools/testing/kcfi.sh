# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Under kCFI, a call through a pointer traps unless the function's type has the hash that the caller
# expects. No test kernel has CFI, so these compare rustc's hash of each function that C calls with
# clang's hash of its C prototype. They run in the build root.

src=/rhfi/src
kernel=/rhfi/kernel/build
objects=/rhfi/modules/kcfi

set_up() { cd "$(mktemp -d)" || return; }

# rust_hashes OBJECT: builds it with kCFI, and prints "HASH PATH" for each function in it.
rust_hashes() {
	local flags='-Zsanitizer=kcfi -Zsanitizer-cfi-normalize-integers -Zmerge-functions=disabled'
	# This keeps the callbacks of features that the sample does not use.
	flags+=' -Clink-dead-code'
	make -j"$(nproc)" -C $kernel M=$src MO=$objects RHFI_TESTS=m RHFI_RUSTFLAGS="$flags" cmd_objtool= "$1" >&2
	# The hash is the operand of a mov that stands before the function.
	objdump -d --no-show-raw-insn "$objects/$1" | sed 's/<__cfi_/<@ /' | c++filt --format=rust --no-verbose |
		awk '/>:$/ { name = $2 == "<@" ? $3 : ""; sub(/>:$/, "", name) }
			name && $2 == "mov" { gsub(/\$0x|,%eax/, "", $3); print $3, name; name = "" }'
}

# c_hashes: compiles its input with kCFI, and prints "HASH NAME" for each function that is only
# declared, and whose address is taken.
c_hashes() {
	local source=$kernel/source
	clang -x c -c - -o prototypes.o -fsanitize=kcfi -fsanitize-cfi-icall-experimental-normalize-integers \
		-std=gnu11 -fms-extensions -funsigned-char -w -nostdinc -D__KERNEL__ -DMODULE -DCC_USING_FENTRY \
		-DKBUILD_MODNAME='"kcfi"' -I$source/arch/x86/include -I$kernel/arch/x86/include/generated \
		-I$source/include -I$kernel/include -I$source/arch/x86/include/uapi \
		-I$kernel/arch/x86/include/generated/uapi -I$source/include/uapi -I$kernel/include/generated/uapi \
		-include linux/compiler-version.h -include linux/kconfig.h -include linux/compiler_types.h
	nm prototypes.o | sed -n 's/^0*\(\w*\) . __kcfi_typeid_/\1 /p'
}

# same_hashes: for each line "C_NAME RUST_REGEX" of its input, compares the files c and rust.
same_hashes() {
	local name pattern wanted got count=0 wrong=0
	while read -r name pattern; do
		wanted=$(sed -n "s/ $name\$//p" c)
		got=$(sed -En "s/ $pattern\$//p" rust | sort -u)
		count=$((count + 1))
		[[ -z $wanted || $got != "$wanted" ]] || continue
		echo "$name: clang has '$wanted', rustc '$got'" >&2
		wrong=$((wrong + 1))
	done
	echo "$count functions compared"
	holds "$count > 0 && $wrong == 0"
}

# words REGEX: prints the first group of each match in the ib crate, once.
words() { find $src/rust/ib -name '*.rs' -exec sed -En "s/.*$1.*/\1/p" {} + | sort -u; }

test_each_callback_of_ib_core_has_its_c_type() {
	local name
	# Each line is a C type's name and the Rust function that is given for it.
	words 'ops\.(\w+ = Some\([a-z_:]*[a-z])' | sed -E 's/ = Some\((\w+::)*/ /' >callbacks
	{
		echo '#include <rdma/ib_sysfs.h>'
		echo '#include <rdma/ib_verbs.h>'
		sed -E 's/(\w+) .*/typeof(*((struct ib_device_ops *)0)->\1) c_\1; void *use_\1 = c_\1;/' callbacks
		echo 'int c_set_page(struct ib_mr *, u64); void *use_set_page = c_set_page;'
		echo 'static_assert(__same_type(ib_sg_to_pages, int(struct ib_mr *, struct scatterlist *, int,'
		echo '	unsigned int *, typeof(c_set_page) *)));'
		for name in device_attribute ib_port_attribute; do
			echo "typeof(*((struct $name *)0)->show) c_$name; void *use_$name = c_$name;"
		done
	} | c_hashes >c
	printf '%s\n' 'set_page set_page' 'device_attribute show_device_attr' 'ib_port_attribute show_port_attr' >>callbacks

	# No callback is left out, and the rdma crate has none of its own.
	is "$(words 'extern "C" fn (\w+)')" eval "cut -d' ' -f2 callbacks | sort -u"
	is '' find $src/rust/rdma -name '*.rs' -exec grep -q 'extern "C"' {} ';' -print

	# The callbacks are generic, so their code is in a driver's object. The rdma crate uses them all.
	# The closures inside them are not called from C.
	rust_hashes Documentation/examples/rdma_sample.o | grep -vE '::\{closure#[0-9]+\}$' >rust
	sed -E 's/(\w+) (\w+)/c_\1 ib::(\\w+::)+\2(::<.*)?/' callbacks | same_hashes
}

test_each_callback_of_a_debugfs_listing_has_its_c_type() {
	printf '%s\n' 'file_operations open' 'seq_operations '{start,stop,next,show} >callbacks
	is "$(wc -l <callbacks)" grep -c 'extern "C"' $src/rust/kernel_ext/debugfs/listing.rs
	{
		echo '#include <linux/seq_file.h>'
		sed -E 's/(\w+) (\w+)/typeof(*((struct \1 *)0)->\2) c_\2; void *use_\2 = c_\2;/' callbacks
	} | c_hashes >c
	rust_hashes rhfi_leaky.o >rust
	sed -E 's/\w+ (\w+)/c_\1 <kernel_ext::debugfs::listing::Binding<.*>>::\1/' callbacks | same_hashes
}

test_each_callback_of_a_device_node_has_its_c_type() {
	printf '%s\n' 'file_operations '{open,release,unlocked_ioctl,mmap,poll,write_iter} \
		'vm_operations_struct '{open,close,fault} >callbacks
	is "$(wc -l <callbacks)" eval "cat $src/rust/kernel_ext/{chrdev,user_memory/vma}.rs | grep -c 'extern \"C\"'"
	{
		echo '#include <linux/mm.h>'
		sed -E 's/(\w+) (\w+)/typeof(*((struct \1 *)0)->\2) \1_\2; void *use_\1_\2 = \1_\2;/' callbacks
	} | c_hashes >c
	{ rust_hashes rhfi_leaky.o && rust_hashes rust/kernel_ext/lib.o; } >rust
	sed -E -e 's/(file_\w+) ((unlocked_)?(\w+))/\1_\2 <kernel_ext::chrdev::Callbacks<.*>>::\4/' \
		-e 's/(vm_\w+) (\w+)/\1_\2 <kernel_ext::user_memory::vma::View>::\2/' callbacks | same_hashes
}

test_each_export_of_dimlib_has_its_c_type() {
	# The export before the #else is a C function.
	sed -n '/^#else/,$p' $src/rust/dim/exports.c >exports.c
	sed -n 's/^EXPORT_SYMBOL(\(\w*\));/\1/p' exports.c >exports
	holds "$(grep -c EXPORT_SYMBOL exports.c) == $(wc -l <exports)"
	{
		echo '#include <linux/dim.h>'
		sed 's/.*/void *use_& = &;/' exports
	} | c_hashes >c
	rust_hashes rust/dim/lib.o >rust
	sed 's/.*/& &/' exports | same_hashes
}
