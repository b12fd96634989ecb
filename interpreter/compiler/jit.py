"""Compiles native functions to object code, caches it on disk, and loads it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

from doo.dsl.support.cache import get_or_build
from doo.dsl.support.errors import DooError
from doo.interpreter.compiler.fingerprint import compute_fingerprint, hash_source_file

if TYPE_CHECKING:
    from doo.interpreter.compiler.translator import FunctionSource

Decorated = TypeVar("Decorated")
_addresses_by_key: dict[str, list[int]] = {}
_load_lock = Lock()


def alwaysinline(function: Decorated) -> Decorated:
    """Force inlining. The translator emits the decorator's name as an LLVM attribute."""
    return function


def noinline(function: Decorated) -> Decorated:
    """Prevent inlining of a large or rarely called function, to save compile time."""
    return function


@cache
def compile_function(function: Callable[..., object]) -> Callable[..., int]:
    """Return the native version of `function`, which takes integers and addresses."""
    parameter_types = [ctypes.c_int64] * function.__code__.co_argcount
    return ctypes.CFUNCTYPE(ctypes.c_int64, *parameter_types)(get_function_address(function))


@cache
def get_function_address(function: Callable[..., object]) -> int:
    """Return the address of the native version of `function`, for `call` in native code."""

    def get_sources() -> list[FunctionSource]:
        from doo.interpreter.compiler.translator import get_function_source

        return [get_function_source(function)]

    (address,) = load_functions(compute_fingerprint({function.__name__: function}), 1, get_sources)
    return address


def load_functions(
    fingerprint: str, function_count: int, get_sources: Callable[[], Sequence[FunctionSource]]
) -> list[int]:
    """Return the addresses of `function_count` functions. `fingerprint` is their cache key."""
    with _load_lock:
        key = sha256((_get_toolchain_fingerprint() + fingerprint).encode()).hexdigest()[:24]
        if key not in _addresses_by_key:
            engine = _get_execution_engine()
            symbols = [f"doo_{key}_{index}" for index in range(function_count)]
            code = get_or_build(
                key, lambda: _emit_object_code(dict(zip(symbols, get_sources(), strict=True)))
            )
            engine.add_object_file(_load_llvm().ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses_by_key[key] = [engine.get_function_address(symbol) for symbol in symbols]
        return _addresses_by_key[key]


def _emit_object_code(exports: Mapping[str, FunctionSource]) -> bytes:
    from doo.interpreter.compiler.translator import translate_module

    llvm, target = _load_llvm(), _create_target_machine()
    module = llvm.parse_assembly(translate_module(exports))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)
    return bytes(target.emit_object(module))


@cache
def _get_toolchain_fingerprint() -> str:
    """Identify the CPU, the LLVM version and the compiler's source, for every cache key."""
    llvm = _load_llvm()
    compiler_hashes = sorted(map(hash_source_file, Path(__file__).parent.glob("*.py")))
    host = (llvm.get_process_triple(), llvm.get_host_cpu_name(), _get_cpu_features())
    return f"{compiler_hashes}{host}{llvm.llvm_version_info}"


@cache
def _load_llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def _get_cpu_features() -> str:
    try:
        return str(_load_llvm().get_host_cpu_features().flatten())
    except RuntimeError:  # unsupported on some platforms
        return ""


def _create_target_machine() -> Any:
    llvm = _load_llvm()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        llvm.get_host_cpu_name(), _get_cpu_features(), opt=1, jit=True
    )


@cache
def _get_execution_engine() -> Any:
    try:
        _load_llvm().check_jit_execution()
    except OSError as error:
        raise DooError(
            "cannot run compiled code: this system denies executable memory"
            f" ({os.strerror(error.errno or 0)}); allow it for this process, for example with"
            " SELinux's `execmem` permission or systemd's `MemoryDenyWriteExecute=no`"
        ) from None
    return _load_llvm().create_mcjit_compiler(
        _load_llvm().parse_assembly(""), _create_target_machine()
    )
