# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The kernel's other RDMA clients, on Debian's kernel. Guest 1 serves.
#
# long: --kernel debian --guests 2 --ipoib --packages nfs-kernel-server,open-iscsi

examples=/rhfi/src/Documentation/examples

# survives_a_bounce FILE: checked writes go on through the loss of the link, and after it.
survives_a_bounce() {
	local sent
	sent=$(counter hfi1_0 TxPkt)
	disk=$1 crosses $((2 << 20)) verify_disk --size 2M --iodepth 4 --rate_iops 40 &
	eventually has_sent $((sent + 200))
	labctl link guest0 down
	await DOWN
	labctl link guest0 up
	wait $!
}

ipoib_mode() {
	local guest
	for guest in 0 1; do
		on $guest sh -ec "ip link set ib0 down; echo $1 >/sys/class/net/ib0/mode; ip link set ib0 mtu $2 up"
	done
	eventually ping -c 1 -W 1 10.1.0.2
}

test_nfs() {
	on 1 sh -ec 'mkdir /tmp/export; mount -t tmpfs none /tmp/export; modprobe rpcrdma
		mount -t nfsd none /proc/fs/nfsd; exportfs -o rw,fsid=0,insecure,no_root_squash 10.1.0.1:/tmp/export
		rpc.mountd -N 3; rpc.nfsd -N 3 --grace-time 10 --rdma=20049' &>/dev/null
	mkdir /tmp/nfs
	mount -t nfs -o vers=4.2,proto=rdma,port=20049 10.1.0.2:/ /tmp/nfs
	survives_a_bounce /tmp/nfs/file
	umount /tmp/nfs
}

test_srp() {
	local guid
	on 1 $examples/scsi-target srp 10.1.0.2
	guid=$(on 1 cat /sys/class/infiniband/hfi1_0/node_guid | tr -d :)
	modprobe sd_mod
	modprobe ib_srp reconnect_delay=1 fast_io_fail_tmo=off
	echo -n "id_ext=$guid,ioc_guid=$guid,dest=10.1.0.2:5555,ch_count=1" >/sys/class/infiniband_srp/srp-hfi1_0-1/add_target
	eventually test -b /dev/sda
	survives_a_bounce /dev/sda
	put /sys/class/srp_remote_ports/port-*/delete 1
	eventually test ! -e /dev/sda
}

test_iser() {
	local node=(iscsiadm --mode node --targetname iqn.2003-01.org.example:lab --portal 10.1.0.2 --interface iser)
	on 1 $examples/scsi-target iser 10.1.0.2
	modprobe --all sd_mod ib_iser
	put /etc/iscsi/initiatorname.iscsi InitiatorName=iqn.2003-01.org.example:guest0
	mkdir -p /run/lock
	iscsid &>/dev/null
	"${node[@]}" --op new
	"${node[@]}" --login
	eventually test -b /dev/sda
	survives_a_bounce /dev/sda
	"${node[@]}" --logout
}

test_rds() {
	local echo=(timeout "$PATIENCE" python3 -B /rhfi/src/tools/testing/programs/rds_echo.py)
	modprobe rds_rdma
	on 1 modprobe rds_rdma
	coproc on 1 "${echo[@]}" 10.1.0.2
	read -r <&"${COPROC[0]}"
	crosses 1000000 "${echo[@]}" 10.1.0.1 10.1.0.2
	kill $! 2>/dev/null || true
}

test_ipoib_in_connected_mode() {
	ipoib_mode connected 65520
	lacks 'wrong data' ping -c 5 -i 0.2 -w "$PATIENCE" -M 'do' -s 60000 10.1.0.2
	shows 'type RC state RTS .* comm \[ib_ipoib\]' rdma resource show qp
	ipoib_mode datagram 2044
}

test_an_ipoib_child_in_another_partition() {
	local guest
	echo 'Default=0x7fff,ipoib: ALL=full; Other=0x123,ipoib: ALL=full;' >/etc/opensm/partitions.conf
	pkill --exact --signal HUP opensm
	for guest in 0 1; do
		on $guest sh -ec "ip link add link ib0 name child type ipoib pkey 0x8123
			ip address add 10.2.0.$((guest + 1))/24 dev child; ip link set child up"
	done
	eventually ping -c 1 -W 1 10.2.0.2
	lacks 'wrong data' ping -c 5 -i 0.2 -w "$PATIENCE" -s 10000 10.2.0.2
}
