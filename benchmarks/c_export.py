"""A 64x64 policy in C, on a Cortex-M4 and beside onnxruntime: `python -m benchmarks.c_export`.

It needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
"""

import re
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

import agents

_CALLS = 200_000
_M4 = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -std=c99 -Os -fstack-usage"
_LINKING = "-nostartfiles --specs=nano.specs -Wl,--gc-sections -T board.ld"
_FILES = {
    "board.ld": """
SECTIONS {
    . = 0; .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } .ARM.exidx : { *(.ARM.exidx*) }
    . = 0x20000000; .data : { *(.data*) } .bss : { *(.bss*) }
}""",
    # It turns the FPU on, and tells the emulator how the self-test went.
    "board.c": """
#include "policy.h"
static void leave(int has_failed) {
    register long call __asm__("r0") = 0x18, reason __asm__("r1") = has_failed ? 0x20023 : 0x20026;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(reason));
}
static void start(void) {
    *(volatile unsigned long *)0xE000ED88 |= 0xFul << 20;
    __asm__ volatile("dsb; isb");
    leave(policy_self_test());
}
__attribute__((section(".vectors"), used))
static void *const vectors[] = {(void *)0x20000800, start};
""",
    "clock.c": f"""
#include <stdio.h>
#include <time.h>
#include "policy.h"
int main(void) {{
    policy_state state;
    float observation[POLICY_OBSERVATION_SIZE] = {{0}}, action[POLICY_ACTION_SIZE];
    policy_reset(&state);
    clock_t start = clock();
    for (long i = 0; i < {_CALLS}; ++i) {{
        observation[0] = (float)(i % 100) / 100;
        if (policy_act(&state, observation, 0, action)) return 1;
    }}
    printf("%f", (double)(clock() - start) / CLOCKS_PER_SEC);
    return 0;
}}""",
}


def measure(folder: Path) -> None:
    def run(command: str) -> str:
        return subprocess.check_output(command.split(), cwd=folder, text=True, timeout=120)

    cfg = {"environment": "agents/Pendulum-v1", "total_steps": 20_000, "log_dir": None}
    with agents.PPOAgent(cfg, quiet=True) as agent:
        agent.learn()
        for name in ("policy.c", "policy.onnx"):
            agent.export(folder / name)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    print(*re.findall(r"(?:Flash|RAM): .*", (folder / "policy.h").read_text()), sep="\n")

    run(f"arm-none-eabi-gcc {_M4} {_LINKING} board.c policy.c -lm -o board.elf")
    run("qemu-system-arm -M mps2-an386 -display none -semihosting -kernel board.elf")
    code, data, zeroed = map(int, run("arm-none-eabi-size board.elf").split()[6:9])
    frames = "".join(x.read_text() for x in folder.glob("*policy.su"))
    stack = sum(map(int, re.findall(r"\t(\d+)\t", frames)))
    print(
        f"The M4 passes its self-test. Flash {code + data:,} bytes, RAM {data + zeroed + stack:,}."
    )

    run("cc -std=c99 -O2 clock.c policy.c -lm -o clock")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    given, rounds = {"observation": np.zeros((1, 3), np.float32)}, []
    for _ in range(3):
        theirs = timeit.timeit(lambda: session.run(None, given), number=_CALLS // 10) * 10
        rounds.append((float(run("./clock")), theirs))
    ours, theirs = (1e6 * statistics.median(x) / _CALLS for x in zip(*rounds, strict=True))
    print(f"A call: {ours:.2f} µs, and onnxruntime in Python {theirs:.2f}: {theirs / ours:.1f}x.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
