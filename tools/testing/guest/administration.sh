# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The hw_counters, opareport and opa-fm's performance manager (PM), under hfi1 and then under rhfi on
# the same adapters. The tests build on each other.
#
# long: --kernel debian --driver none --append iomem=relaxed --packages opa-fastfabric

dir=/sys/class/infiniband/hfi1_0
# CceIntMask(4), which has the interrupts of the first receive contexts.
mask=0x110920

# bring_up MODULE PARAMETER...
bring_up() {
	labctl link hfi1_0 down
	modprobe --all ib_umad ib_uverbs
	modprobe "$@"
	labctl link hfi1_0 up
	await INIT
	mkdir "/tmp/$1"
	sed -f /rhfi/src/tools/rhfi-lab/guest/opafm.sed -i /etc/opa-fm/opafm.xml
	sed -i '/<Pm>/,/<\/Pm>/ { s|<Start>0<|<Start>1<|; s|<SweepInterval>[0-9]*<|<SweepInterval>2<| }' /etc/opa-fm/opafm.xml
	# shellcheck disable=SC2016 # That shell expands it.
	setsid --fork sh -c 'echo $$ >/tmp/fm; exec /usr/lib/opa-fm/runtime/sm -e sm_0' &>/dev/null
	await ACTIVE
}

tear_down() {
	labctl loss hfi1_0
	labctl fault hfi1_0 none
}

stop_fm() { kill -KILL "$(</tmp/fm)"; }

take_down() {
	eventually rmmod "$1"
	power_cycle
	dmesg --clear
}

# Prints "FILE:VALUE" for each counter of hfi1_0. hfi1 reads them all for each file, unless it may
# use the last values.
counters() {
	local directory
	for directory in hw_counters ports/1/hw_counters; do
		if [[ -d /sys/module/hfi1 ]]; then
			put $dir/$directory/lifespan 0
			pause 0.1
			cat $dir/$directory/[IT][nx][tP][rk]* >/dev/null
			put $dir/$directory/lifespan 10000
		fi
		(cd $dir && grep -r --exclude lifespan '' $directory)
		put $dir/$directory/lifespan 0
	done | sort
}

device_counter() { get "$dir/hw_counters/$1"; }

# Prints a counter of hfi1_1 as the PM has it.
pm() { opapaquery -o portCounters -l "$(lid hfi1_1)" -P 1 2>/dev/null | sed -n "s/^ *$1  *\([0-9]*\)\$/\1/p"; }

# The PM and opareport see RDMA Writes, and the packets that the cable corrupts.
watch_the_fabric() {
	put /sys/class/infiniband/hfi1_1/node_desc far
	eventually shows '^<-> +0x0011750101000002 +1 FI +far$' opareport -o links
	eventually is 0 pm 'Rcv Errors'
	shows '1 of 1 Links Checked, 0 Errors found' opareport -o errors
	shows 'NoResp Nodes: 0 +NoResp Ports: 0 +Unexpected Clear Ports: 0' opapaquery -o imageInfo
	labctl loss hfi1_0 --corrupt 5
	pair ib_write_bw -n 300 -s 100 -u 18
	labctl loss hfi1_0
	eventually is "$(get /sys/class/infiniband/hfi1_1/hw_counters/DcRecvErr)" pm 'Rcv Errors'
	holds "$(pm 'Rcv Pkts') >= 300"
	eventually shows '1 of 1 Links Checked, 1 Errors found' opareport -o errors
}

# Sets each counter's CSR to a value that shows which it is, even after more has been counted.
stamp_csrs() {
	local first count step index
	while read -r first count step; do
		for ((index = 0; index < count; index++)); do
			register $((first + index * step)) $((++stamp << 22))
		done
	done <<-END
		0x60 3 8
		0x110d00 6 8
		0x600100 9 8
		0x600180 64 8
		0x601320 15 8
		0x601400 5 8
		0x601580 1 8
		0x6015f8 3 8
		0x1000400 24 8
		0x1000500 2 8
		0x1800300 7 8
		0x1800400 30 8
		0x1a00058 16 0x100
	END
	# The 8051 passes the top bits of an LCB's CSR on by another way.
	register 0x601320 $((0x12345678 << 32))
}

# read_stamps MODULE
read_stamps() {
	local stamp=0
	stamp_csrs
	counters | awk -F: '{ printf "%s:%.0f\n", $1, int($2 / 2^22) }' >"/tmp/$1/stamps"
}

# raise BLOCK BITS COUNTER OLD_VALUE. A block that is still frozen or halted may miss the errors.
raise() {
	labctl fault hfi1_0 error "$1" "$(printf %u "$2")" && pause 0.5 && holds "$(device_counter "$3") > $4"
}

# raise_errors MODULE: in round N, each block reports the errors whose number has bit N set, and
# error 0, whose count tells when the driver has seen them. Notes which counters grow.
raise_errors() {
	local round bit bits block first
	counters >/tmp/before
	for round in {0..5}; do
		bits=1
		for bit in {0..63}; do ((bits |= (bit >> round & 1) << bit)); done
		while read -r block first; do
			eventually raise "$block" $bits "$first" "$(device_counter "$first")"
		done <<-END
			sdma-engine SDmaWrongDwErr
			send-context PioInconsistentSopErr
			cce CceCsrParityErr
			receive RxDmaCsrCorErr
			misc MISC_CSR_PARITY_ERR
			pio PioWriteBadCtxtErr
			sdma SDmaRpyTagErr
			egress TxPktIntegrityMemCorErr
			send SendCsrParityErr
		END
		counters >/tmp/after
		comm -13 /tmp/{before,after} | sed "s/:.*/:$round/" >>"/tmp/$1/errors"
		mv /tmp/{after,before}
	done
}

# same NOTES [REGEX]: the drivers have the same notes on the counters that both have, but for those that
# match, and XmitDscd, which is PortXmitDiscards however each driver reckons that.
same() {
	local module
	cut -d: -f1 /tmp/{hfi1,rhfi}/stamps | sort | uniq -d | grep -vE "XmitDscd,32${2:+|$2}" >/tmp/common
	for module in hfi1 rhfi; do
		awk -F: 'NR == FNR { common[$1]; next } $1 in common' /tmp/common "/tmp/$module/$1" >"/tmp/$module/common"
	done
	holds "$(grep -vc :0 /tmp/hfi1/common) > 150"
	diff /tmp/{hfi1,rhfi}/common
}

test_the_pm_and_opareport_watch_hfi1() {
	bring_up hfi1
	watch_the_fabric
}

test_hfi1_is_read() {
	stop_fm
	read_stamps hfi1
}

test_hfi1_sees_errors() {
	raise_errors hfi1
	take_down hfi1
}

test_the_pm_and_opareport_watch_rhfi() {
	bring_up rhfi
	watch_the_fabric
}

test_rcds_shows_the_packets_that_wait() {
	local old
	stop_fm
	modprobe rhfi_load from=hfi1_1 to=hfi1_0
	old=$(register $mask)
	register $mask 0
	put "$load/burst" 100
	eventually is 100 count sent
	is 5 grep -cE 'Ent [0-9]+: opcode 0x65, ' "$debugfs/hfi1_0/rcds"
	register $mask "$old"
	eventually has_received 100
	lacks Ent cat "$debugfs/hfi1_0/rcds"
	shows '^  [1-8]:100$' cat "$debugfs/hfi1_0/ctx_stats"
	holds "$(device_counter RcvLimit) > 0 && $(device_counter Intr) > 0"
	stop_load
}

test_a_full_receiver_makes_its_sender_wait_for_pio_credits() {
	local old waits=/sys/class/infiniband/hfi1_1/hw_counters/PioWait
	modprobe rhfi_load from=hfi1_1 to=hfi1_0 size=8
	is 0 get $waits
	old=$(register $mask)
	register $mask 0
	eventually eval "put $load/burst 200; shows '^[1-9]' cat $waits"
	register $mask "$old"
	stop_load
}

test_sdes_shows_the_descriptors_that_wait() {
	labctl fault hfi1_0 slow-sdma --cycles 800000
	pair ib_write_bw -n 5 -s 1M -u 22 &
	eventually shows ' DQF [1-9]' cat "$debugfs/hfi1_0/sdes"
	shows 'desc\[[0-9]+\]: flags:..F. ' cat "$debugfs/hfi1_0/sdes"
	labctl fault hfi1_0 none
	wait $!
	lacks desc cat "$debugfs/hfi1_0/sdes"
	holds "$(counter hfi1_0 DmaWait) > 0"
}

test_both_read_each_counter_from_the_same_csr() {
	read_stamps rhfi
	same stamps
}

test_both_give_each_error_the_same_name() {
	raise_errors rhfi
	take_down rhfi
	# hfi1's port_inactive_err() compares bit numbers with masks, so it does not count bits 16 to 32.
	same errors 'TxSdma[0-9]+DisallowedPacketErr|TxLaunchFifo0UncOrParityErr'
}
