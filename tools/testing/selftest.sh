# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2016 # The suites that these tests write expand the variables.
#
# The runner, the harness, the assertions and the lints fail when they should. These run in the
# build root.

testing=$PWD/tools/testing

set_up() { cd "$(mktemp -d)" || return; }

# in_harness BODY: runs a suite of one test.
in_harness() {
	echo "test_it() { $1; }" >suite.sh
	"$testing/harness" suite.sh
}

test_a_failure_in_a_substitution_fails_the_test() {
	local body
	shows '^ok it' in_harness 'x=$(false; echo) || true; ! x=$(false); eventually is 1 echo "$(echo 1)"'
	for body in 'false; true' 'false | true' 'echo "$(false)"' 'local x=$(false)' 'cat <(false)' \
		'for x in $(false); do :; done' 'while read -r; do :; done < <(false)' 'is "$(false)" true'; do
		refuses '^not ok it' in_harness "$body"
	done
}

test_the_harness_loses_no_test() {
	refuses 'No such file' "$testing/harness" suite.sh
	echo 'helper() { :; }' >suite.sh
	refuses 'has no test' "$testing/harness" suite.sh
	printf '%s\n' 'test_a() { false; }' 'test_a() { :; }' >suite.sh
	refuses 'defines a test twice: a' "$testing/harness" suite.sh
	printf '%s\n' 'test_a() { :; }' 'function test_b { false; }' >suite.sh
	refuses '^not ok b' "$testing/harness" suite.sh
}

# in_runner ARGUMENTS SCRIPT: runs the runner in a tree whose lab is that script.
in_runner() {
	mkdir -p scripts tools/testing/{guest,long,sim}
	cp "$testing/run" tools/testing
	echo '# lab:' >tools/testing/guest/plain.sh
	printf '%s\n' '# lab: short' '# long: long' >tools/testing/guest/both.sh
	echo '# debug:' >tools/testing/guest/debug.sh
	echo "# lab: --append 'open" >tools/testing/guest/misquoted.sh
	printf '%s\n' '#!/bin/bash' '[[ $1 != setup ]] || exit 0' "$2" >scripts/lab
	chmod +x scripts/lab
	# shellcheck disable=SC2086 # The arguments are words.
	tools/testing/run $1
}

test_a_long_run_needs_its_name_or_the_option() {
	local lab='echo ok "$5"'
	shows '^2 passed' in_runner both "$lab"
	lacks '^ok short' in_runner '--long both' "$lab"
	shows '^ok long' in_runner '--long both' "$lab"
}

test_the_runner_loses_no_failure() {
	shows '^2 passed, 0 failed$' in_runner plain 'printf "ok a\n\0\nok b\n"'
	refuses '^1 passed, 1 failed$' in_runner plain 'echo ok a; echo not ok b'
	refuses '^1 passed, 1 failed$' in_runner plain 'echo ok a; exit 125'
	refuses '^0 passed, 1 failed$' in_runner plain true
	is $'# a\n#   first\n# b\n#   1' eval "{ in_runner plain 'printf \"not ok a\n#   first\nnot ok b\n\"; seq -f \"#   %g\" 11' || true; } |
		tail -n 17 | sed -n 1,4p"
	is '#   why' eval "{ in_runner plain 'printf \"not ok a\\n#   why\\nok b\\n\"' || true; } | tail -n 3 | sed -n 1p"
	refuses '^0 passed, 1 failed$' in_runner debug 'echo ok a'
	refuses 'FAILED misquoted' in_runner misquoted 'echo ok a'
	# This kills the shell that counts the group's results, which is the parent of `timeout`.
	refuses 'FAILED plain.*not counted' in_runner plain 'kill -KILL $(ps -o ppid= $PPID)'
}

test_assertions_fail_on_a_command_that_did_not_work() {
	refuses 'false failed' is '' false
	refuses 'failed' shows . sh -c 'echo text; false'
	refuses 'cannot be run' refuses . no-such-tool
	refuses 'did not fail' refuses . echo text
	lacks ERR echo text
	refuses '/ERR/ in: an ERR' lacks ERR printf 'text\nan ERR\n'
	refuses 'printed nothing' lacks ERR true
	refuses 'failed' lacks ERR sh -c 'echo text; false'
}

test_a_figure_that_is_missing_is_not_read_as_empty() {
	refuses 'No such file' counter no_device RcResend
	refuses 'No such file' lid no_device
	refuses 'No such file' count no_parameter
	is 7 field Lid echo Lid:....7
	refuses 'no field Lid' field Lid echo SMLid:....7
}

test_a_log_without_its_marker_is_not_clean() {
	is $'b\nmarker' lines_after marker <<<$'marker\nb\nmarker'
	refuses 'no line matches /marker/' lines_after marker <<<$'a\nb'
}

# with_frame BYTES: compiles frame.o, whose one function has a buffer of that size.
with_frame() { gcc -O -c -o frame.o -x c - <<<"void use(char *); void f(void) { char buffer[$1]; use(buffer); }"; }

test_the_stack_frame_lint_can_fail() {
	local lint=$testing/lint/stack-frames bytes
	with_frame 2000
	"$lint" 2048 frame.o
	refuses 'No such file' "$lint" 2048 frame.o missing.o
	gcc -c -o empty.o -x c /dev/null
	refuses 'empty.o: found no stack frame' "$lint" 2048 frame.o empty.o
	for bytes in 2100 2000000; do
		with_frame $bytes
		refuses '<f> takes [0-9]+ bytes' "$lint" 2048 frame.o
	done
}

test_the_licence_lint_can_fail() {
	local lint=$testing/lint/licences
	echo sample | tee sample >sample.license
	refuses 'sample names no licence' "$lint" "$testing/run" sample
	head -n 2 "$testing/run" >sample.license
	"$lint" "$testing/run" sample
}

test_the_lints_of_layers_and_deprecated_names_can_fail() {
	shows '^Ran [1-9][0-9]* tests' python3 -B "$testing/lint/test_lints.py"
}

test_a_part_of_the_releases_interface_is_missed() {
	grep -v '^#' "$testing/release/tools.txt" >today
	echo 'labctl new' >>today
	keeps_release tools cat today
	refuses '^rhfi-sm --once$' keeps_release tools grep -vx 'rhfi-sm --once' today
	refuses 'failed' keeps_release tools sh -c 'cat today; false'
	refuses 'No such file' keeps_release no_list cat today
}
