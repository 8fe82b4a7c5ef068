"""Frameworks, large plans and races, on a real GPU."""

import gc
import io
import os
import threading
import time

import numpy as np
import pytest

import trtbridge

pytestmark = pytest.mark.gpu
SIDE = 4096


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def product(trt, tmp_path_factory):
    """A plan of 64 MiB for y = x @ weights, with any number of rows."""
    builder = trt.Builder(trtbridge.Logger().lease())
    network, config, profile = (
        builder.create_network(0),
        builder.create_builder_config(),
        builder.create_optimization_profile(),
    )
    weights = np.random.default_rng(0).integers(-2, 3, (SIDE, SIDE)).astype(np.float32)
    x, constant = (
        network.add_input("x", trt.float32, (-1, SIDE)),
        network.add_constant(weights.shape, weights).get_output(0),
    )
    y = network.add_matrix_multiply(x, trt.MatrixOperation.NONE, constant, trt.MatrixOperation.NONE).get_output(0)
    y.name = "y"
    network.mark_output(y)
    profile.set_shape("x", (1, SIDE), (64, SIDE), (256, SIDE))
    config.add_optimization_profile(profile)
    trtbridge.build_plan(builder, network, config, path := tmp_path_factory.mktemp("plan") / "product.plan")
    return path, weights


@pytest.fixture
def runtime(trt):
    return trt.Runtime(trtbridge.Logger().lease())


def enqueue(context, x, stream):
    context.set_input_shape("x", tuple(x.shape))
    context.set_tensor_address("x", x.data_ptr())
    trtbridge.call(context.execute_async_v3, stream.cuda_stream)


def sample(torch, weights, rows=64):
    x = torch.randint(-2, 3, (rows, SIDE), device="cuda").float()
    return x, x.cpu().numpy() @ weights


@pytest.mark.parametrize("kind", ["path", "file", "saved engine"])
def test_a_large_plan_loads_right(route, torch, runtime, product, kind, tmp_path):
    path, weights = product
    engine = trtbridge.load_engine(runtime, io.BytesIO(path.read_bytes()) if kind == "file" else path)
    if kind == "saved engine":
        trtbridge.save_plan(engine, tmp_path / "again.plan")
        engine = trtbridge.load_engine(runtime, tmp_path / "again.plan")
    context, (x, wanted) = engine.create_execution_context(), sample(torch, weights)
    with trtbridge.OutputAllocator().attach(context) as outputs:
        enqueue(context, x, torch.cuda.Stream())
    assert np.array_equal(outputs["y"].numpy(), wanted)


@pytest.mark.parametrize("piped", [False, True])
def test_a_small_plan_loads_after_a_bad_one(route, runtime, make_model, tmp_path, piped):
    content, path = bytes(make_model().build()), tmp_path / "small.plan"
    for turn in range(2):
        (tmp_path / "bad.plan").write_bytes(bytes(4096))
        with pytest.raises(trtbridge.TensorRTError, match="Error Code"):
            trtbridge.load_engine(runtime, tmp_path / "bad.plan")
        if piped and not turn:
            os.mkfifo(path)
        writer = threading.Thread(target=path.write_bytes, args=(content,))
        writer.start() if piped else writer.run()
        assert trtbridge.load_engine(runtime, path).get_tensor_shape("x") == (2, 3)


@pytest.mark.parametrize("missing", [200, 5_000_000, 50_000_000, 10**9])
def test_a_plan_cut_inside_its_weights_raises(route, runtime, product, tmp_path, missing):
    (path := tmp_path / "cut.plan").write_bytes(product[0].read_bytes()[:-missing])
    for source in (path, io.BytesIO(path.read_bytes())):
        with pytest.raises(trtbridge.TrtbridgeError, match=r"truncated|Error Code"):
            trtbridge.load_engine(runtime, source)


def test_a_failed_enqueue_raises_with_the_reason(runtime, product):
    context = trtbridge.load_engine(runtime, product[0]).create_execution_context()
    with pytest.raises(trtbridge.TensorRTError, match=r"execute_async_v3 failed: .*Error Code"):
        trtbridge.call(context.execute_async_v3, 0)


@pytest.mark.parametrize("framework", ["torch", "cupy"])
@pytest.mark.parametrize("same_stream", [True, False])
def test_dlpack_shares_memory_in_stream_order(torch, runtime, product, framework, same_stream):
    consumer, (path, weights) = pytest.importorskip(framework), product
    context, stream = trtbridge.load_engine(runtime, path).create_execution_context(), torch.cuda.Stream()
    reading = stream if same_stream else torch.cuda.Stream()
    samples, copies = [sample(torch, weights) for _ in range(4)], []
    with trtbridge.OutputAllocator().attach(context) as outputs:
        for x, _ in samples:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(50_000_000)  # the output is written late
            enqueue(context, x, stream)
            current = torch.cuda.stream(reading) if consumer is torch else consumer.cuda.Stream.from_external(reading)
            with current, torch.cuda.stream(reading):
                view = consumer.from_dlpack(outputs["y"])
                assert (view.data_ptr() if consumer is torch else view.data.ptr) == context.get_tensor_address("y")
                torch.cuda._sleep(150_000_000)  # and read later still, after the view is gone
                copies.append(view + 0)
                del view
    torch.cuda.synchronize()
    assert all(
        np.array_equal(np.array(copy.tolist()), wanted) for copy, (_, wanted) in zip(copies, samples, strict=True)
    )


def pool_and_usage(name):
    if name == "torch":
        return trtbridge.TorchPool(), pytest.importorskip("torch").cuda.memory_allocated
    if name == "cupy":
        return trtbridge.CupyPool(), pytest.importorskip("cupy").get_default_memory_pool().used_bytes
    core = pytest.importorskip("cuda.core")
    (device := core.Device()).set_current()
    resource = core.DeviceMemoryResource(device, core.DeviceMemoryResourceOptions())
    return trtbridge.CudaCorePool(resource), lambda: device.sync() or resource.attributes.used_mem_current


@pytest.mark.parametrize("kind", [trtbridge.GpuAllocator, trtbridge.GpuAsyncAllocator])
@pytest.mark.parametrize("name", ["torch", "cupy", "cuda.core"])
def test_allocators_draw_on_a_frameworks_pool(torch, runtime, product, name, kind):
    (x, wanted), (pool, used) = sample(torch, product[1]), pool_and_usage(name)
    gc.collect()
    before = used()
    with kind(pool=pool) as allocator, allocator.attach(runtime), trtbridge.OutputAllocator(pool=pool) as outputs:
        context = trtbridge.load_engine(runtime, product[0]).create_execution_context()
        with outputs.attach(context):
            enqueue(context, x, torch.cuda.Stream())
        assert np.array_equal(outputs["y"].numpy(), wanted)
        assert used() - before >= product[1].nbytes + wanted.nbytes
    del context
    assert (allocator.snapshot().state, allocator.snapshot().failures, used()) == ("released", 0, before)


def test_a_full_pool_is_a_refusal(runtime, product):
    pool = pytest.importorskip("cupy").cuda.MemoryPool()
    pool.set_limit(size=1 << 20)
    with trtbridge.GpuAllocator(pool=trtbridge.CupyPool(pool)).attach(runtime), pytest.raises(trtbridge.TensorRTError):
        trtbridge.load_engine(runtime, product[0])


@pytest.mark.parametrize("delay", [0, 0.0001, 0.001, 0.01])
def test_close_while_another_thread_keeps_enqueuing(torch, runtime, product, delay):
    context, stream = trtbridge.load_engine(runtime, product[0]).create_execution_context(), torch.cuda.Stream()
    x, wanted = sample(torch, product[1])

    def serve():
        while context.execute_async_v3(stream.cuda_stream):
            pass

    for _ in range(10):
        owners = trtbridge.OutputAllocator(), trtbridge.Profiler(), trtbridge.GpuAsyncAllocator()
        for owner in owners:
            owner.attach(context)
        context.set_input_shape("x", tuple(x.shape))
        context.set_tensor_address("x", x.data_ptr())
        worker = threading.Thread(target=serve)
        worker.start()
        time.sleep(delay)
        for owner in reversed(owners):
            owner.close()
        worker.join()
    with trtbridge.OutputAllocator().attach(context) as outputs:
        enqueue(context, x, stream)
    assert np.array_equal(outputs["y"].numpy(), wanted)


@pytest.mark.parametrize(("dtype", "name"), [("bfloat16", "bfloat16"), ("float16", "float16"), ("int64", "int64")])
def test_other_element_types(trt, torch, runtime, dtype, name):
    builder = trt.Builder(trtbridge.Logger().lease())
    network, seen = builder.create_network(0), []
    y = network.add_cast(network.add_input("x", trt.float32, (2, 3)), getattr(trt, dtype)).get_output(0)
    y.name = "y"
    network.mark_output(y)
    network.mark_unfused_tensors_as_debug_tensors()
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    context, x = (
        runtime.deserialize_cuda_engine(plan).create_execution_context(),
        torch.arange(-3.0, 3).reshape(2, 3).cuda(),
    )
    with (
        trtbridge.OutputAllocator().attach(context) as outputs,
        trtbridge.DebugListener(seen.append, values=True).attach(context),
    ):
        enqueue(context, x, torch.cuda.Stream())
    assert (outputs["y"].dtype, seen[-1].dtype, torch.from_dlpack(outputs["y"]).dtype) == (
        name,
        name,
        getattr(torch, name),
    )
    assert outputs["y"].numpy().tolist() == seen[-1].values.tolist() == x.tolist()
