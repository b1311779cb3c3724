"""Plugins and PRMs from Python, and pipelines across pickles, forks, threads and Ctrl-C."""

import gc
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import FIXTURES, GROUP, python

import progrs

FAULTY = {"reward.verifier.type": "faulty", "reward.lambda_prm": 0}
PRM = {"type": "prm", "model": FIXTURES / "prms/qwen", "precision": "f32"}
MARKER = 271


class Pooling(BaseHTTPRequestHandler):
    """vLLM's route, with a score of 0.25 at each step's marker."""

    def do_POST(self):
        inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [
            {"index": index, "data": [[0.75, 0.25]] * ids.count(MARKER)} for index, ids in enumerate(inputs)
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


@pytest.fixture(scope="module")
def served():
    """The `http` scorer, with its server in this process: it can answer only while the GIL is free."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Pooling) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {"type": "http", "url": url, "model": PRM["model"], "timeout_seconds": 20, "retries": 0}
        server.shutdown()


@pytest.fixture(params=["callable", "plugin", "isolated", "command", "prm", "http"])
def pipeline(request, faulty, served):
    """A pipeline with each kind of scorer."""
    plugin = {"plugins": [faulty], "reward.scorer.type": "faulty"}
    script = [sys.executable, FIXTURES / "plugins/component.py"]
    overrides = {
        "plugin": plugin,
        "isolated": plugin | {"isolation": "process"},
        "command": {"reward.scorer": {"type": "command", "command": script}},
        "prm": {"reward.scorer": PRM},
        "http": {"reward.scorer": served},
    }.get(request.param)
    return progrs.Pipeline(overrides=overrides, scorer=None if overrides else by_length)


def by_length(rollout):
    return [1 / len(step) for step in rollout.steps]


def test_prm_scores_equal_pytorchs():
    expected = json.loads((FIXTURES / "expected/prms.json").read_bytes())
    pipeline = progrs.Pipeline(overrides={"reward.scorer": PRM, "reward.step_separator": "@"})
    for (problem, steps), theirs in zip(expected["cases"], expected["prms"]["prms/qwen"], strict=True):
        [ours] = pipeline.score(problem=problem, answer=5, completions=["@".join(steps)]).scores
        assert ours == pytest.approx([score for [score] in theirs["scores"]], abs=1e-5)


def test_a_served_prm_is_asked_without_the_gil(served):
    group = progrs.Pipeline(overrides={"reward.scorer": served}).score(answer=1, completions=["a\n\nb", "c"])
    assert group.scores == [[0.25, 0.25], [0.25]]


def test_other_threads_run_during_a_batch_of_verdicts():
    """With this switch interval, the other thread gets the GIL only when this one gives it up."""
    go, ran = threading.Event(), threading.Event()
    threading.Thread(target=lambda: go.wait() and ran.set()).start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        progrs.verify_all([r"\sqrt{2}"] * 5000, [r"\boxed{2^{1/2}}"] * 5000)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)


def test_a_pickle_works_in_a_spawned_child(pipeline):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(pipeline.score, **GROUP).result(60) == pipeline.score(**GROUP)


def test_a_forked_child_has_its_own_components_and_leaves_its_parents_alone(pipeline, caplog):
    expected, forking = pipeline.score_all([GROUP] * 8), multiprocessing.get_context("fork")

    def child():
        assert pipeline.score_all([GROUP] * 8) == expected
        gc.collect()

    process = forking.Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
    assert pipeline.score_all([GROUP] * 8) == expected
    assert not caplog.records


def test_a_pickle_needs_neither_the_folder_nor_the_config_but_the_same_plugin(faulty):
    library = Path(shutil.copy(faulty, "libmine.so")).absolute()
    config = Path("mine.toml").absolute()
    config.write_text('plugins = ["libmine.so"]\nisolation = "process"\n[reward.scorer]\ntype = "faulty"')
    saved = pickle.dumps(progrs.Pipeline("mine.toml", {"reward.lambda_prm": 1}, coherence=max))
    config.unlink()
    os.chdir("/")
    assert pickle.loads(saved).score(answer=1, completions=["1"]).advantages == [0.5]

    library.write_bytes(faulty.read_bytes() + b"\0")
    with pytest.raises(progrs.ConfigError, match="the plugin libmine.so has changed"):
        pickle.loads(saved).score(**GROUP)


def test_a_pickle_keeps_every_value_of_the_config():
    pipeline = progrs.Pipeline("quickstart", {"seed": 2**64 - 1, "reward.scorer.type": "random"})
    assert pickle.loads(pickle.dumps(pipeline)).score(**GROUP) == pipeline.score(**GROUP)


def test_errors_cross_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with pytest.raises(progrs.ComponentError, match="has no `scores`"):
            pool.submit(progrs.Pipeline().score, answer=1, completions=["1"]).result(60)


@pytest.mark.parametrize(("order", "error"), [("segfault", "SIGSEGV"), ("hang", "did not answer within")])
def test_an_isolated_plugin_needs_no_command_and_cannot_end_python(faulty, monkeypatch, order, error):
    monkeypatch.setenv("PATH", "")
    isolation = {"isolation": "process", "plugin_deadline_seconds": 1, "reward.on_error": "exclude"}
    pipeline = progrs.Pipeline(overrides={"plugins": [faulty], **FAULTY, **isolation})
    group = pipeline.score(answer=1, completions=["fine", order])
    assert group.correct == [True, None] and error in group.errors[1]


def test_a_plugins_log_reaches_pythons(faulty, caplog):
    progrs.Pipeline(overrides={"plugins": [faulty], **FAULTY}).score(answer=1, completions=["log"])
    assert "logged by C" in caplog.text


def test_the_deadline_of_a_plugin_in_process_holds_in_a_forked_child(faulty):
    script = """
import json, os, signal, sys, progrs
pipeline = progrs.Pipeline(overrides=json.loads(sys.argv[1]))
if os.fork() == 0:
    signal.alarm(30)
    pipeline.score(answer=1, completions=["hang"])
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    overrides = {"plugins": [str(faulty)], "plugin_deadline_seconds": 1, **FAULTY}
    printed, errors = python(script, json.dumps(overrides)).communicate(timeout=60)
    assert printed == "1\n" and "the verifier `faulty`" in errors and "did not answer within 1s" in errors


@pytest.mark.parametrize("isolation", ["none", "process"])
def test_ctrl_c_does_not_wait_for_a_component(faulty, isolation):
    script = """
import json, signal, sys, progrs
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    progrs.Pipeline(overrides=json.loads(sys.argv[1])).score(answer=1, completions=["hang"])
except KeyboardInterrupt:
    print(progrs.Pipeline().advantages([True], [1]))
"""
    overrides = {"plugins": [str(faulty)], "isolation": isolation, **FAULTY}
    process = python(script, json.dumps(overrides))
    while not Path("hanging").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30) == ("[0.5]\n", "") and process.returncode == 0
