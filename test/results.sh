# shellcheck shell=bash
# Sourced by the test runners: keeps each test's verdict, for test/tally, and its log.

# open_results FOLDER
open_results() {
	results=$1
	rm -rf "$results"
	mkdir -p "$results"
	touch "$results/summary"
}

# record ok|skipped|FAILED KIND NAME [NOTE]
record() {
	printf '%-7s %-9s %-36s %s\n' "$1" "$2" "$3" "${4:-}" | tee -a "$results/summary"
}

# run_program KIND NAME COMMAND...: a test that passes by its exit status.
run_program() {
	local kind=$1 name=$2 log=$results/$2.$1.log began=$SECONDS
	shift 2
	if ! "$@" >"$log" 2>&1 </dev/null; then
		grep -v '^ok ' "$log" | tail -40 || true
		record FAILED "$kind" "$name" "see $log"
	elif grep -q '^Result: NOTESTS' "$log"; then
		record skipped "$kind" "$name" "$(sed -n 's/.* skipped: //p' "$log")"
	else
		record ok "$kind" "$name" "$((SECONDS - began)) s"
	fi
}
