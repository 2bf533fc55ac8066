# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables.
#
# rhfi-sm on guest 1 takes a subnet with partitions, LMC and QoS over from OpenSM on guest 0, under
# traffic. Guests 1 and 2 are limited members of Storage, and guest 1 is none of Backup.
#
# long: --guests 3 --topology Documentation/examples/two-leaves.net --sm none

guid() { echo "0x$(on "$1" cat /sys/class/infiniband/hfi1_0/node_guid | tr -d :)"; }

# start_ipoib_in GUEST NETWORK [PKEY]: the guest's address is 10.NETWORK.0.GUEST+1.
start_ipoib_in() {
	on "$1" sh -ec "modprobe ib_ipoib; name=ib0${3:+.$3}; ${3:+echo 0x$3 >/sys/class/net/ib0/create_child;}
		ip address add 10.$2.0.$(($1 + 1))/24 dev \$name; ip link set \$name up"
}

# pings FROM ADDRESS: a datagram that fills the 4K MTU gets there, to a neighbor that is resolved anew.
pings() { on "$1" sh -c "ip neighbor flush to $2; ping -c 1 -W 1 -M do -s 4064 $2"; }

# writes FROM TO OPTION...: RDMA writes in Storage, whose P_Key has index 1.
writes() {
	local status=0 tcp=$((20000 + RANDOM % 10000))
	local run=(timeout $((4 * PATIENCE)) ib_write_bw "${perftest_options[@]}" --pkey_index 1 --sl 1 -s 8192 -t 4 -p "$tcp" "${@:3}")
	on "$2" "${run[@]}" || true &
	eventually shows LISTEN on "$2" ss -Hltn "sport = $tcp" || return
	on "$1" "${run[@]}" "guest$2" || status=$?
	wait $!
	return $status
}

partitions_work() {
	local address
	for address in 10.1.0.{2,3} 10.2.0.{2,3} 10.3.0.3; do eventually pings 0 "$address"; done
	eventually pings 1 10.1.0.3
	writes 2 0 -n 5
	refuses '100% packet loss' pings 1 10.2.0.3
	refuses 'Failed status 12' writes 2 1 -n 5 -u 12
}

start_opensm() {
	opensm --daemon -F /tmp/opensm.conf --priority 5 --log_file /var/log/opensm.log >/dev/null
	# Until then sminfo would send a directed SMP to its own port, which ib_core reads too much of.
	await ACTIVE
	eventually shows 'priority 5 state 3' sminfo
}

rpings() { wc -l </tmp/rpings; }

rping_goes_on() {
	local before
	before=$(rpings)
	eventually eval "holds \"\$(rpings) > $before + 3\""
}

# take_over OPTION...: one connection in Storage carries checked data throughout.
take_over() {
	on 1 sh -c "setsid --fork rhfi-sm $* >/tmp/sm.log 2>&1"
	eventually shows 'learned from the master: 3 partitions' on 1 cat /tmp/sm.log
	on 2 sh -c 'setsid --fork rping -s -V -S 5000 -a 10.2.0.3 >/dev/null 2>&1'
	eventually shows LISTEN on 2 rdma resource show cm_id
	setsid --fork stdbuf -oL rping -c -v -V -S 5000 -a 10.2.0.3 >/tmp/rpings
	rping_goes_on

	pkill --exact --signal KILL opensm
	eventually shows 'SUBNET UP' on 1 cat /tmp/sm.log
	eventually shows "sm lid $(($(on 1 cat /sys/class/infiniband/hfi1_0/ports/1/lid))) " sminfo
	rping_goes_on
	pkill --exact rping
	eventually on 2 sh -c '! pgrep --exact rping'

	partitions_work
	diff /tmp/before <(subnet_tables)
	on 1 pkill --exact rhfi-sm
}

test_opensm_sets_the_subnet_up() {
	local guest
	cat >/tmp/partitions.conf <<-END
		Default=0x7fff, ipoib, mtu=5 : ALL=full ;
		Storage=0x10, ipoib, mtu=5, sl=1 : ALL_CAS=limited, $(guid 0)=full ;
		Backup=0x20, ipoib, mtu=5 : $(guid 0)=full, $(guid 2)=full ;
	END
	printf '%s\n' 'lmc 2' 'qos TRUE' 'qos_sl2vl 0,2,1,3' 'qos_vlarb_low 1:8,2:192,3:4' \
		'partition_config_file /tmp/partitions.conf' >/tmp/opensm.conf
	tar -C /tmp -c opensm.conf partitions.conf | on 1 tar -C /tmp -x
	start_opensm
	for guest in 0 1 2; do
		eventually shows ACTIVE on $guest cat /sys/class/infiniband/hfi1_0/ports/1/state
		start_ipoib_in $guest 1
		start_ipoib_in $guest 2 8010
		((guest == 1)) || start_ipoib_in $guest 3 8020
	done
	partitions_work
	subnet_tables >/tmp/before
	shows '^LMC:\.*2' cat /tmp/before
}

test_a_takeover_with_the_files() { take_over -F /tmp/opensm.conf; }

test_a_takeover_with_no_files() {
	on 1 rm /var/cache/opensm/rhfi-sm-groups
	start_opensm
	partitions_work
	take_over
}
