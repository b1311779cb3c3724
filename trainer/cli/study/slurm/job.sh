#!/bin/bash
# One task of a progrs study's job array. It starts in its submission's folder, where `runs` has a line for each task.
# Its arguments are the folder to work in and then the command for any run, so no path is ever read as code.
submission=$PWD
stopped=
run=$(sed -n "$((SLURM_ARRAY_TASK_ID + 1))p" runs)
cd "$1" || exit
shift

# Slurm sends USR1 shortly before the time limit, and TERM to cancel or pre-empt. Either way the run saves and stops.
trap 'stopped=late; kill "$child"' USR1
trap 'stopped=ended; kill "$child"' TERM
steps() { cat "$submission/../../runs/$run/metrics.jsonl" 2>/dev/null | wc -l; }
before=$(steps)
"$@" "$run" >>"$submission/../../logs/$run.log" 2>&1 &
child=$!
# A trap ends `wait` early.
while kill -0 "$child" 2>/dev/null; do wait "$child"; done
wait "$child"
status=$?
# Slurm's TERM also reaches a plugin's process, and the run is not to blame for losing that.
[ -n "$stopped" ] && [ "$status" != 0 ] && status=143
echo "$status" >"$submission/$SLURM_ARRAY_TASK_ID.status"

# A run that took no step in its time would go round for ever.
if [ "$stopped" = late ] && [ "$status" = 143 ] && [ "$(steps)" -gt "$before" ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
