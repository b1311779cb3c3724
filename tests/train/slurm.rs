//! `progrs study --executor slurm`, on a real one-node Slurm of the test's own, on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::study::RUNS;
use super::{Project, wait_until};
use crate::support::{Output, Sandbox};

/// A folder name that a shell, or Slurm's own file patterns, would misread.
const STUDY: &str = "a b'$(touch x)%j\"";

struct Slurm {
    daemons: Vec<Child>,
    conf: PathBuf,
    _folder: Sandbox,
}

impl Slurm {
    fn start() -> Self {
        let folder = Sandbox::new();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller, node] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let host = Output::from(Command::new("hostname").arg("-s").output().unwrap()).succeeds().stdout;
        let (host, dir) = (host.trim(), folder.path().display());
        let conf = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\nSlurmdPort={node}\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nAuthType=auth/none\nCredType=cred/none\n\
             AuthInfo=cred_expire=5\nSlurmUser=root\nStateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool\n\
             SlurmctldPidFile={dir}/controller.pid\nSlurmdPidFile={dir}/node.pid\nMailProg=/bin/true\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSelectType=select/cons_tres\n\
             SelectTypeParameters=CR_CPU\nSchedulerParameters=batch_sched_delay=0,sched_interval=1\n\
             SlurmdParameters=config_overrides\nNodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000\n\
             PartitionName=small Nodes={host} State=UP\n"
        );
        let mut slurm = Self { daemons: Vec::new(), conf: folder.write("slurm.conf", conf), _folder: folder };
        for daemon in ["slurmctld", "slurmd"] {
            let child = slurm.command(daemon).arg("-D").stdout(Stdio::null()).stderr(Stdio::null()).spawn();
            slurm.daemons.push(child.unwrap());
        }
        let state = || slurm.command("sinfo").args(["-h", "-o", "%T"]).output().unwrap().stdout;
        wait_until("the node to come up", || state() == b"idle\n");
        slurm
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("SLURM_CONF", &self.conf);
        command
    }

    fn ask(&self, program: &str, args: &[&str]) -> String {
        Output::from(self.command(program).args(args).output().unwrap()).succeeds().stdout
    }

    fn study(&self, project: &Project, sets: &[&str], more: &[&str]) -> Command {
        let mut command = project.command(STUDY, sets);
        command.args(["--executor", "slurm"]).args(more).env("SLURM_CONF", &self.conf);
        // A user's habit that must not hide their jobs from the study.
        command.env("SQUEUE_USERS", "nobody");
        command
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        let _ = self.command("scancel").args(["--partition=small", "--signal=KILL", "--full"]).output();
        for daemon in &mut self.daemons {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

/// A scorer that gives every step 0.5, and that holds a run at its third step for as long as the file `hold` exists.
const SCORER: &str = r#"
import json, os, sys, time
for call, request in enumerate(map(json.loads, sys.stdin)):
    while call >= 3 and os.path.exists("hold"):
        time.sleep(0.05)
    results = [[0.5] * len(rollout["steps"]) for rollout in request["rollouts"]]
    os.write(3, json.dumps({"id": request["id"], "results": results}).encode() + b"\n")
"#;

const RESOURCES: &str =
    "[study.slurm]\npartition = 'small'\ntime = '1:00:00'\ncpus = 1\noptions = ['--comment=a b']\n";

#[test]
#[ignore = "needs root and Slurm's programs"]
fn on_a_cluster_a_study_survives_a_cancelled_job_and_a_time_limit_and_equals_a_local_one() {
    let slurm = Slurm::start();
    let project = Project::study(RESOURCES);
    project.0.write("scorer.py", SCORER);
    let sets = [
        "train.steps=5",
        "plugin_deadline_seconds=0",
        "reward.scorer={type='command', command=['python3', './scorer.py']}",
    ];
    let run = |more: &[&str]| Output::from(slurm.study(&project, &sets, more).output().unwrap());
    project.attempt("local", &sets).succeeds();

    let hold = project.0.write("hold", "");
    assert!(run(&["--no-wait"]).succeeds().stderr.contains("submitted 4 runs as job 1"));
    assert!(!run(&["--no-wait"]).succeeds().stderr.contains("submitted"));
    assert_eq!(slurm.ask("squeue", &["-h", "-r", "-o", "%P %l %C %k"]), "small 1:00:00 1 a b\n".repeat(4));
    let steps = |run: &str| project.log(&format!("{STUDY}/runs/{run}"), "metrics").len();
    wait_until("two runs to reach the hold", || RUNS[..2].iter().all(|run| steps(run) == 2));
    let status = run(&["--status"]).succeeds().stdout;
    assert!(
        status.contains("running as job 1_1, at step 2 of 5") && status.contains("pending as job 1_3"),
        "{status}"
    );

    let mut watcher = slurm.study(&project, &sets, &[]);
    let watcher = watcher.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // This leaves less than `save_seconds`, which Slurm notices within half a minute.
    slurm.ask("scontrol", &["update", "JobId=1_1", "TimeLimit=2"]);
    slurm.ask("scancel", &["1_0"]);
    let log = |run: &str| fs::read_to_string(project.path(&format!("{STUDY}/logs/{run}.log"))).unwrap();
    wait_until("both to be told", || RUNS[..2].iter().all(|run| log(run).contains("saving and stopping")));
    fs::remove_file(hold).unwrap();
    let watched = Output::from(watcher.wait_with_output().unwrap()).succeeds().stderr;
    // The run that was short of time went back into the queue by itself.
    assert_eq!(watched.matches("submitted").count(), 1, "{watched}");
    assert!(
        watched.contains("submitted 1 runs") && log(RUNS[1]).contains("resuming after step 2"),
        "{watched}"
    );
    project.assert_same_studies(STUDY, "local");
    assert!(!run(&[]).succeeds().stderr.contains("submitted") && !project.path("x").exists());
}

#[test]
#[ignore = "needs root and Slurm's programs"]
fn on_a_cluster_a_run_that_fails_and_a_job_that_is_refused_are_reported() {
    let slurm = Slurm::start();
    let project = Project::study(RESOURCES);
    let run = |sets: &[&str]| Output::from(slurm.study(&project, sets, &[]).output().unwrap());
    run(&["study.slurm.partition=absent"]).fails_with(&["sbatch failed", "partition"]);
    let arms =
        "study.arms=[{name='broken', reward.scorer={type='command', command=['false']}}, {name='sound'}]";
    let output = run(&[arms, "study.seeds=1"]).fails_with(&["1 of 2 runs failed", "sound, seed 0: finished"]);
    assert_eq!(output.stderr.matches("submitted").count(), 1, "{}", output.stderr);
}

/// Stand-ins for the two commands. `squeue` knows the job only when it is asked about the cluster that has it.
#[test]
fn a_job_on_another_cluster_is_submitted_once() {
    let project = Project::study("[study.slurm]\noptions = ['--clusters=far']");
    let sbatch = "echo \"$*\" >> submitted; echo '7;far'";
    let squeue = r#"case "$*" in *--clusters=far*) name=$(ls study/slurm); echo "CLUSTER: far"
        for task in 0 1 2 3; do echo "$name $task 7_$task PENDING"; done; esac"#;
    for (name, script) in [("sbatch", sbatch), ("squeue", squeue)] {
        // A shell writes it, as a file that this process has open for writing could be inherited, and then not be run.
        let install = r#"mkdir -p bin; printf '#!/bin/sh\n%s\n' "$1" > "bin/$0"; chmod +x "bin/$0""#;
        assert!(
            Command::new("sh")
                .args(["-c", install, name, script])
                .current_dir(project.0.path())
                .status()
                .unwrap()
                .success()
        );
    }
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    for _ in 0..2 {
        let mut study = project.command("study", &[]);
        Output::from(study.args(["--executor", "slurm", "--no-wait"]).env("PATH", &path).output().unwrap())
            .succeeds();
    }
    assert_eq!(fs::read_to_string(project.path("submitted")).unwrap().lines().count(), 1);
}
