# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# The Rust driver cabled to the C driver, with opa-fm on either.
#
# lab: --guests 2 --driver c,rust
# long: --guests 2 --driver rust,c

if [[ -d /sys/module/rhfi ]]; then rust=0 c=1; else rust=1 c=0; fi

# waits GUEST: prints PortXmitWait, and PortVLXmitWait of VL1 and VL2.
waits() { on "$1" opapmaquery -o getportstatus -m 1 -w 0x6 | sed -n 's/^ *Xmit Wait  *\([0-9]*\)$/\1/p' | xargs; }

# script RUST C STEP...: after the steps at both ends, the two drivers show these waits. A step is
# a width, or +CYCLES to stall VL1 and VL2 for.
script() {
	local guest step vl
	for guest in 0 1; do on $guest opapmaquery -o clearportstatus -n 0x2 >/dev/null; done
	for step in "${@:3}"; do
		if [[ $step == +* ]]; then
			for guest in 0 1; do
				for vl in 1 2; do labctl stall guest$guest --vl $vl --cycles "${step#+}"; done
			done
		else
			labctl width guest0 "$step"
			# The C driver follows in a work item.
			eventually shows "ActTx: $step " on $c opaportinfo
		fi
	done
	is "$1" waits $rust
	is "$2" waits $c
}

test_each_reads_the_other() {
	shows 'DeviceId: 0x24f1' opasmaquery -l 2 -o nodeaggr
	shows 'DeviceId: 0x24f0' on 1 opasmaquery -l 1 -o nodeaggr
	shows 'Link Qual Indicator +5' opapmaquery -l 2 -m 1
	shows 'Link Qual Indicator +5' on 1 opapmaquery -l 1 -m 1
	opafm_logs_no_error
}

dir=/sys/class/infiniband/hfi1_0

# agree COMMAND...: the command prints the same in both guests, and that is not nothing.
agree() {
	local wanted
	wanted=$(on $c "$@")
	[[ -n $wanted ]]
	diff <(echo "$wanted") <(on $rust "$@")
}

# files GUEST: prints the paths of its driver's files, as absent-rhfi has them.
files() {
	on "$1" sh -ec "find $dir/ -type f -printf '%P\n'; find $debugfs -type f -printf 'debugfs/%P\n'" | sort
}

test_every_file_of_hfi1_is_offered_or_listed() {
	local pattern patterns absent
	patterns=$(sed -n 's/^    //p' /rhfi/src/Documentation/ABI/absent-rhfi)
	files $c >/tmp/c
	files $rust >/tmp/rust
	absent=$(comm -23 /tmp/c /tmp/rust)
	diff <(echo "$absent") <(grep -hxEf <(echo "$patterns") /tmp/c /tmp/rust)
	while read -r pattern; do matches "^($pattern)\$" "$absent" || fail "hfi1 has no $pattern"; done <<<"$patterns"
}

test_they_show_the_same_board() {
	local guest guid
	for guest in 0 1; do
		labctl temperature guest$guest 101
		guid=0x$(on $guest cat $dir/node_guid)
		guid=${guid//:/}
		is "$(printf 0x%08x $((guid & 0xffffff | guid >> 11 & 0xf000000)))" on $guest cat $dir/serial
	done
	agree cat $dir/{board_id,boardversion,hw_rev,nctxts,nfreectxts,tempsense}
	is '101.00 0.00 100.00 105.00 0 2 0' on $rust cat $dir/tempsense
	for guest in 0 1; do labctl temperature guest$guest 45; done
}

test_they_show_the_tables_that_the_fm_has_set() {
	agree sh -c "grep -r '' $dir/ports/1/sl2sc $dir/ports/1/sc2vl $dir/ports/1/vl2mtu | sort"
}

test_each_node_is_named_after_its_host() {
	shows "guest$rust hfi1_0" opasaquery -o node
	is "guest$rust hfi1_0" on $rust cat $dir/node_desc
}

test_they_agree_at_4x() { script '4000 2000 2000' '4000 2000 2000' 4 +1000; }

test_they_agree_at_2x() { script '8000 4000 4000' '8000 4000 4000' 2 +1000; }

test_they_agree_at_1x() { script '16000 8000 8000' '16000 8000 8000' 1 +1000; }

test_only_rust_is_exact_at_3x() {
	script '16000000 8000000 8000000' '15996000 7998000 7998000' 3 +3000000
}

test_only_rust_is_exact_across_a_downgrade() {
	script '4000 2000 2000' '16000 8000 8000' 4 +1000 1
}

# The client, which starts the traffic, is guest 0. The two runs give each driver that part. The ACK
# timeout is a second, so that a guest which waits for the host does not use its peer's retries up.
exchange() {
	local verb
	ping_pongs --chk "${@/-x/-g}"
	for verb in send write read; do pair "ib_${verb}_bw" --qp-timeout=18 -n 20 -s 20001 "$@"; done
	pair ib_atomic_bw --qp-timeout=18 -n 20 "$@"
}

test_they_exchange_9b_packets() {
	exchange
	is 0 figure guest$c .packets_16b
}

# The SA's path has an MTU of 10240, of which each driver must use 8192.
test_they_agree_on_the_largest_path_mtu() {
	local before
	start_ipoib
	before=$(counter hfi1_0 TxPkt)
	cm_pair 7174 'rping -s -C 20 -S 65000 -V -a 10.1.0.2' 'rping -c -C 20 -S 65000 -V -a 10.1.0.2'
	holds "$(counter hfi1_0 TxPkt) - $before < 20 * 65000 / 4096"
}

# rc_qp GUEST: prints the line of its RC QP, if all that it has sent is complete.
rc_qp() { on "$1" grep ' I QP .* RC 3 ' "$debugfs/hfi1_0/qp_stats"; }

# The words of qp_stats that depend only on the client's settings and on how much it has sent.
settings() { cut -d' ' -f3,8,9,15,26-30,40-47,64- <<<"$1"; }

test_qp_stats_shows_both_ends_of_a_connection() {
	local guest peer=() pids=() lines=() near far
	for guest in 1 0; do
		# shellcheck disable=SC2016 # The guest's shell expands it.
		pids[guest]=$(on $guest sh -c 'setsid "$@" >/dev/null 2>&1 </dev/null & echo $!' - \
			ib_write_bw "${perftest_options[@]}" --bidirectional -n 20 -s 20001 --wait_destroy 1000 "${peer[@]}")
		((guest == 0)) || eventually shows LISTEN on 1 ss -Hltn 'sport = 18515'
		peer=(guest1)
	done
	for guest in 0 1; do
		eventually shows ' S\(20 20 20 20 20 ' rc_qp $guest
		lines[guest]=$(rc_qp $guest)
		on $guest kill "${pids[guest]}"
		matches " PID ${pids[guest]} " "${lines[guest]}"
	done
	is "$(settings "${lines[c]}")" settings "${lines[rust]}"
	for guest in 0 1; do
		read -ra near <<<"${lines[guest]}"
		read -ra far <<<"${lines[1 - guest]}"
		# Each has the other's QPN, and expects the PSN after the last that the other has had acknowledged.
		is "${far[4]}" echo "${near[36]}"
		holds "0x${near[24]} == 0x${far[18]} + 1 && 0x${near[24]} == 0x${far[19]}"
	done
}

test_debugfs_has_the_same_formats() {
	agree sh -c "cd $debugfs/hfi1_0 && cat ctx_stats qp_stats sdes pios rcds | grep -v '^\s*\(desc\|ahgidx\|Ent\)' |
		sed -E 's/\(_+ptrval_+\)/0/g; s/ (SMI|GSI|RC|UD) / T /; s/ [IB] QP / QP /; s/0x[0-9a-f]+/0x/g; s/-?\<[0-9a-f]+\>/0/g' | sort -u"
}

test_they_exchange_16b_packets() {
	extend_lid $rust
	exchange -x 1
	is 'true true' eval "for guest in 0 1; do figure guest\$guest '.packets_16b > 300'; done | xargs"
}

# A halt runs the same hook as a reboot or a kexec, and leaves the adapter there to be looked at.
test_the_far_driver_stops_its_chip_when_its_machine_goes_down() {
	is true figure guest1 '.link == "LinkUp" and .receive_contexts != []'
	on 1 setsid --fork sh -c 'sleep 1; busybox halt -f' &>/dev/null </dev/null &
	eventually is true figure guest1 '.link == "Offline" and .receive_contexts == []'
	((c == 1)) || eventually is false figure guest1 .bus_master
	kill $! 2>/dev/null || true
}
