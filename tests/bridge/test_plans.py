"""Saving plans, and how a load reads its source. A load that succeeds needs a GPU."""

import gzip
import io
import os
import random
import tempfile
import threading
from dataclasses import replace

import pytest
from vtable import Caller

import trtbridge
from trtbridge import _runtime


def test_a_path_keeps_its_link_and_its_mode(route, make_model, tmp_path):
    model, real, link = make_model(), tmp_path / "r e a l ü.plan", tmp_path / "link.plan"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    trtbridge.build_plan(*model.parts, link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_bytes()) == (True, 0o640, bytes(model.build()))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_build_leaves_the_file(route, make_model, tmp_path):
    model, path = make_model(), tmp_path / "plan"
    path.write_bytes(b"old")
    with pytest.raises(trtbridge.TensorRTError, match="at least one output"):
        trtbridge.build_plan(model.builder, model.builder.create_network(0), model.config, path)
    with pytest.raises(TypeError, match="None"):
        trtbridge.save_plan(model.fail(), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_a_full_disk_is_an_error(route, make_model):
    model = make_model()
    with pytest.raises(trtbridge.CallbackError, match="No space left"):
        trtbridge.build_plan(*model.parts, "/dev/full")
    with pytest.raises(OSError, match="No space left"):
        trtbridge.save_plan(model.build(), "/dev/full")


def test_bytes_that_were_never_committed_are_an_error(make_model, tmp_path):
    model = make_model()
    with pytest.raises(trtbridge.TrtbridgeError, match="not saved"), trtbridge.StreamWriter(tmp_path / "p") as writer:
        model.builder.build_serialized_network_to_stream(model.network, model.config, writer.lease())
    trtbridge.StreamWriter(tmp_path / "dropped")
    assert list(tmp_path.iterdir()) == []


def test_two_builds_cannot_run_into_one_plan(make_model, tmp_path):
    model, writer = make_model(), trtbridge.StreamWriter(tmp_path / "plan")
    model.builder.build_serialized_network_to_stream(model.network, model.config, writer.lease())
    with pytest.raises(trtbridge.TrtbridgeError, match="one plan"):
        writer.build(*model.parts)
    assert not (tmp_path / "plan").exists()


def test_a_lease_that_outlives_the_commit_reaches_no_other_file(make_model, tmp_path):
    model, writer = make_model(), trtbridge.StreamWriter(tmp_path / "plan")
    lease = writer.lease()
    writer.commit(model.builder.build_serialized_network_to_stream(model.network, model.config, lease))
    with (tmp_path / "other").open("wb"):
        assert Caller(lease).write(b"late", 4) == -1
    assert ((tmp_path / "other").read_bytes(), (tmp_path / "plan").read_bytes()) == (b"", bytes(model.build()))
    with pytest.raises(trtbridge.CallbackError, match="after commit"):
        writer.raise_if_failed()


def test_a_line_with_no_stream_writer_still_saves(make_model, tmp_path, monkeypatch):
    model = make_model()
    monkeypatch.setattr(_runtime.current(), "info", replace(trtbridge.runtime_info(), families=("error_recorder",)))
    trtbridge.build_plan(*model.parts, tmp_path / "plan")
    assert (tmp_path / "plan").read_bytes() == bytes(model.build())
    with pytest.raises(trtbridge.UnsupportedError, match="has no stream writer"):
        trtbridge.StreamWriter(tmp_path / "other")


@pytest.mark.parametrize("seed", range(3))
def test_any_pattern_of_partial_writes_gives_the_same_plan(route, make_model, seed):
    class Sink(io.BytesIO):
        def write(self, chunk):
            return super().write(chunk[: rng.randint(1, 5000)])

    rng, model, sink = random.Random(seed), make_model(), Sink()
    trtbridge.StreamWriter(sink).build(*model.parts)
    assert sink.getvalue() == bytes(model.build())


def test_a_compressing_sink(make_model, tmp_path):
    model = make_model()
    with gzip.open(tmp_path / "plan.gz", "wb") as file:
        trtbridge.StreamWriter(file).build(*model.parts)
    assert gzip.decompress((tmp_path / "plan.gz").read_bytes()) == bytes(model.build())


@pytest.mark.parametrize("answer", [None, True, 0, -1, 10**9])
def test_a_sink_with_a_senseless_answer_fails(make_model, answer):
    class Sink:
        def write(self, chunk):
            return answer

    with pytest.raises(trtbridge.CallbackError, match="not how many it took"):
        trtbridge.StreamWriter(Sink()).build(*make_model().parts)


@pytest.mark.parametrize("stream", [trtbridge.StreamReader, trtbridge.StreamWriter])
def test_bad_places_are_refused_at_once(trt, tmp_path, stream):
    with pytest.raises(FileNotFoundError, match="missing"):
        stream(tmp_path / "missing" / "plan")
    with pytest.raises(IsADirectoryError):
        stream(tmp_path)
    with pytest.raises(TypeError, match="binary"):
        stream(io.StringIO())
    with pytest.raises(TypeError, match="expected a path"):
        stream(os.fsencode(tmp_path))


def test_one_lease_cannot_serve_two_builds(make_model, tmp_path):
    model, lease = make_model(), trtbridge.StreamWriter(tmp_path / "plan").lease()
    assert model.builder.build_serialized_network_to_stream(model.network, model.config, lease)
    with pytest.raises(trtbridge.TrtbridgeError, match="one plan"):
        model.builder.build_serialized_network_to_stream(model.network, model.config, lease)


def test_a_file_with_no_name_is_written_through_its_descriptor(trt, tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        trtbridge.save_plan(b"plan", f"/dev/fd/{file.fileno()}")
        assert (file.read(), list(tmp_path.iterdir())) == (b"plan", [])


@pytest.mark.parametrize("in_handler", [True, False])
def test_a_cancel_outlasts_a_close(route, make_model, tmp_path, in_handler):
    def give_up(*_):
        if armed and monitor.snapshot().invocations and armed.pop():
            thread = threading.Thread(target=lambda: (monitor.cancel(), monitor.close()))
            thread.run() if in_handler else (thread.start(), thread.join())

    armed, monitor = [True], trtbridge.ProgressMonitor()
    model = make_model(trtbridge.Logger(give_up))
    with pytest.raises(trtbridge.BuildCancelled):
        trtbridge.build_plan(*model.parts, tmp_path / "plan", progress=monitor)
    assert (list(tmp_path.iterdir()), model.build() is None) == ([], False)


def test_a_monitor_that_is_already_set_cancels_alike(make_model, tmp_path):
    model = make_model()
    trtbridge.ProgressMonitor(lambda phase, step: False).attach(model.config)
    with pytest.raises(trtbridge.BuildCancelled):
        trtbridge.build_plan(*model.parts, tmp_path / "plan")


@pytest.mark.parametrize("size", [0, 100, 5 << 20])
@pytest.mark.parametrize("kind", ["path", "text", "pipe", "file"])
def test_a_line_with_no_stream_reader_gets_all_of_any_source(trt, tmp_path, monkeypatch, kind, size):
    class Runtime:
        error_recorder = None

        def deserialize_cuda_engine(self, plan):
            return bytes(plan)

    monkeypatch.setattr(_runtime.current(), "info", replace(trtbridge.runtime_info(), families=("error_recorder",)))
    path, content = tmp_path / "plan", random.Random(size).randbytes(size)
    if kind == "pipe":
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=(content,)).start()
    else:
        path.write_bytes(content)
    source = {"text": str(path), "file": io.BytesIO(content)}.get(kind, path)
    assert trtbridge.load_engine(Runtime(), source) == content


def test_a_load_from_a_bad_place_names_it(trt, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        trtbridge.load_engine(None, tmp_path / "missing")
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        trtbridge.load_engine(None, tmp_path)


@pytest.mark.parametrize("replace_recorder", [False, True])
def test_each_failed_load_has_its_own_reason(route, make_model, tmp_path, replace_recorder):
    class Runtime:
        """A real network stands in for what only a GPU can do: it reports errors, and the plan says which."""

        network = make_model().network
        error_recorder = property(
            lambda self: self.network.error_recorder, lambda self, value: setattr(self.network, "error_recorder", value)
        )

        def deserialize_cuda_engine(self, plan):
            name = bytes(plan).decode()
            return "engine" if name == "good" else self.network.unmark_weights_refittable(name) or None

    runtime, path = Runtime(), tmp_path / "plan"
    for turn in range(3):
        path.write_text("good")
        assert trtbridge.load_engine(runtime, path) == "engine"
        if replace_recorder:
            runtime.error_recorder = trtbridge.ErrorRecorder().lease() if turn % 2 else None
        runtime.network.unmark_weights_refittable("unchecked")
        path.write_text(f"bad{turn}")
        with pytest.raises(
            trtbridge.TensorRTError, match=f"Runtime.deserialize_cuda_engine failed: .*bad{turn}"
        ) as caught:
            trtbridge.load_engine(runtime, path)
        assert len(caught.value.errors) == 2
