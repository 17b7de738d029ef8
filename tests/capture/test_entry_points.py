"""Every function through which an allocator gives or takes a block, and the less usual mappings."""
import re

import pytest

from capture import is_whole, notes
from conda import conda_env
from support import MIB, record, row, run, sql, under, value

LIBC = """__libc_malloc:s __libc_calloc:ns __libc_realloc:ps __libc_memalign:as __libc_valloc:s __libc_pvalloc:s
    -__libc_free:p"""
CALLS = {
    "glibc": LIBC,
    "jemalloc": "__libc_malloc:s __libc_calloc:ns mallocx:s0 rallocx:ps0 -dallocx:p0",
    "tcmalloc": LIBC + """ __posix_memalign:oas tc_new_nothrow:so tc_newarray_nothrow:so tc_new_aligned:sa
        tc_newarray_aligned_nothrow:sao -tc_delete_nothrow:po -tc_deletearray_aligned:pa -cfree:p""",
    "mimalloc": LIBC + """ mi_malloc_aligned_at:sa0 mi_rezalloc_aligned:psa mi_recalloc_aligned:pnsa mi_valloc:s
        mi_recalloc_aligned_at:pnsa0 mi_heap_recalloc_aligned_at:hpnsa0 mi_heap_calloc_aligned_at:hnsa0 mi_mbsdup:x
        mi_heap_strdup:hx mi_reallocarr:Pns mi_new_realloc:ps reallocf:ps +mi_heap_malloc:hs -mi_cfree:p""",
}


def assert_seen(calls, program, trace, env):
    """The blocks left by the program are those that its calls asked for."""
    record(trace, program("capture/entry_points.c"), *calls, env=env)
    found = sql(trace, """SELECT size_bytes FROM blocks JOIN snapshots USING (snapshot_id) JOIN frames USING (stack_id)
                          WHERE kind = 'end' AND function = 'leak_by_name' AND depth <= 2""")
    names = {500 + 2 * place: call for place, call in enumerate(calls)}
    sizes = [block["size_bytes"] for block in found]
    assert sorted(names.get(size, str(size)) for size in sizes) == sorted(call for call in calls if call[0] not in "+-")
    assert is_whole(trace)


@pytest.mark.parametrize("allocator", CALLS)
def test_less_usual_entry_points(allocator, program, tmp_path):
    assert_seen(CALLS[allocator].split(), program, tmp_path / "run.frag", under(allocator))


def letter_for(parameter):
    kinds = {r"mi_heap_t": "h", r"mi_theap_t": "t", r"\* ?p$": "m", r"char\* s$": "x", r"size_t\*": "o", r"count$": "n",
             r"(size| n)$": "s", r"alignment$": "a", r"offset$": "0"}
    return next((letter for pattern, letter in kinds.items() if re.search(pattern, parameter.strip())), "?")


@pytest.mark.long
def test_every_allocating_function_in_the_header_of_mimalloc_3(program, tmp_path):
    """This build does not replace malloc."""
    prefix = conda_env("mimalloc3", "mimalloc=3")
    header = next(prefix.glob("include/**/mimalloc.h")).read_text()
    declared = re.findall(r"mi_decl_export.*(?:void|char)\*\s+(mi_\w*(?:alloc|new|align|dup)\w*)\((.*?)\)", header)
    library = prefix / "lib/libmimalloc.so.3"
    exported = run("nm", "-D", library).stdout.split()
    calls = [f"{name}:{''.join(map(letter_for, parameters.split(',')))}" for name, parameters in declared
             if name in exported]
    assert len(calls) > 70 and not any("?" in call for call in calls)
    assert_seen([*calls, "+mi_heap_malloc:hs", "-mi_free_small:m", "-mi_ufree:mo"], program, tmp_path / "run.frag",
                {"LD_PRELOAD": str(library)})
    assert "mimalloc beside" in notes(tmp_path / "run.frag")


def test_mimalloc_settings_in_lower_case(program, tmp_path):
    record(tmp_path / "run.frag", program("capture/own_api.c"), env={**under("mimalloc"), "mimalloc_page_reset": "1"})
    assert value(tmp_path / "run.frag", "SELECT allocator_settings FROM processes") == "mimalloc_page_reset=1"


@pytest.mark.parametrize("kind, flags", [("system-v", ()), ("system-v", ("-m32",)), ("huge", ()), ("huge-file", ())])
def test_a_mapping_has_the_kernels_length_and_its_stack(kind, flags, program, tmp_path):
    trace = tmp_path / "run.frag"
    result = record(trace, program("capture/mappings.c", *flags), kind, status=None)
    if result.returncode == 77:
        pytest.skip("this kernel has no hugetlb pages")
    before, mapped = sql(trace, "SELECT virtual_bytes AS size FROM snapshots WHERE kind = 'mark' ORDER BY time_ns")
    grown = mapped["size"] - before["size"]
    assert grown > 3 * MIB
    assert row(trace, "SELECT mapped_bytes FROM mapping_calls WHERE function = 'map_it'") == {"mapped_bytes": grown}
    assert value(trace, "SELECT sum(unmapped_bytes) FROM mapping_calls WHERE function = 'main'") == grown
