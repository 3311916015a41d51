"""The stand-in notices what a GPU would, and computes as PTX's manual says."""

import ctypes

import pytest
import torch

import stand_in_gpu

pytestmark = pytest.mark.skipif(not stand_in_gpu.COMPILER, reason="no C compiler")


def run(body, threads=1):
    """The status, and eight int32 cells that start as 0 to 7. In the body, `%rd1` holds their address."""
    text = ".visible .entry run(.param .u64 run_param_0) { ld.param.b64 %rd1, [run_param_0]; " + body + "; ret; }"
    cells, handle = torch.arange(8, dtype=torch.int32), ctypes.c_void_p()
    stand_in_gpu.DRIVER.cuModuleLoadData(ctypes.byref(handle), text.encode())
    address = ctypes.c_int64(cells.data_ptr())
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    return stand_in_gpu.DRIVER.cuLaunchKernel(handle, 1, 1, 1, threads, 1, 1, 0, None, arguments, None), cells.tolist()


@pytest.mark.parametrize(
    "results",
    [
        {
            "mul.hi.u32 %r1, -1, 16": 15,
            "mad.lo.s32 %r1, -3, 4, 2": -10,
            "rem.s32 %r1, -7, 3": -1,
            "shr.s32 %r1, -8, 40": -1,
            "shl.b32 %r1, 1, 32": 0,
            "shf.l.wrap.b32 %r1, 0x80000000, 1, 33": 3,
            "bfe.s32 %r1, 0xF0, 4, 4": -1,
            "bfi.b32 %r1, 7, 0, 4, 2": 0x30,
        },
        {
            "prmt.b32 %r1, 0x1122, 0x80, 0x1C04": 0x11FF2280,
            "clz.b32 %r1, 1": 31,
            "cvt.rni.s32.f32 %r1, 0f40200000": 2,  # 2.5
            "cvt.rzi.s32.f32 %r1, 0f7F800000": 2**31 - 1,  # infinity
            "setp.ltu.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 0, %p1": 1,  # NaN
            "setp.ne.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 0, %p1": 0,
            "ld.global.v2.b32 {%r2, %r1}, [%rd1+24]": 7,
            "{ .reg .b32 tmp; mov.b64 {tmp, %r1}, 0x500000004; }\n": 5,
        },
    ],
)
def test_instructions_give_what_the_manual_says(results):
    body = "; ".join(f"{code}; st.global.b32 [%rd1+{4 * k}], %r1" for k, code in enumerate(results))
    assert run(body) == (0, list(results.values()))


def test_threads_race_until_a_barrier():
    body = """
        .shared .align 4 .b8 count[4];
        atom.shared.add.u32 %r1, [count], 1; st.global.b32 [%rd1], %tid.x; ld.shared.b32 %r1, [count];
        atom.global.add.u32 %r2, [%rd1+4], %r1;
        bar.sync 0;
        ld.shared.b32 %r1, [count]; atom.global.add.u32 %r2, [%rd1+8], %r1
    """
    status, (last, before, after, *_) = run(body, threads=32)
    assert (status, before, after) == (0, 1 + sum(range(33)), 2 + 32 * 32)
    assert last not in (0, 31)


@pytest.mark.parametrize(
    "body", ["ld.global.v2.b32 {%r1, %r2}, [%rd1+4]", "setp.eq.u32 %p1, %tid.x, 0; @%p1 bar.sync 0"]
)
def test_a_misaligned_load_or_a_barrier_that_some_threads_miss_fails(body):
    assert run(body, threads=2)[0] != 0


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu, cpu: gpu + cpu,
        lambda gpu, cpu: cpu[gpu > 0],
        lambda gpu, cpu: gpu[1:].double().numpy(),
        lambda gpu, cpu: gpu.__setitem__(cpu > 0, cpu),
        lambda gpu, cpu: torch.stack([gpu[0], cpu[0]]),
        lambda gpu, cpu: torch.where(torch.ones_like(gpu) > 0, gpu.cpu(), 0),
    ],
)
def test_devices_do_not_mix(mistake):
    cpu = torch.ones(3)
    mistake(cpu.clone(), cpu)
    with stand_in_gpu.plugged_in(), pytest.raises((RuntimeError, TypeError), match=r"device|cuda"):
        mistake(cpu.to("cuda"), cpu)
