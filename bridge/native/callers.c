/* Where a call came from. Python finds the vendor's code once, before the first lease. */
#include "core.h"

enum { MAX_RANGES = 32 };

typedef struct {
    uintptr_t start, size;
} Range;

static Range libraries[MAX_RANGES], bindings;
static int library_count;

static bool within(Range range, const void *address) { return (uintptr_t)address - range.start < range.size; }

bool tb_in_bindings(const void *address) { return within(bindings, address); }

bool tb_in_library(const void *address) {
    for (int i = 0; i < library_count; i++)
        if (within(libraries[i], address)) return true;
    return false;
}

/* The library's return address, if the stack is laid out as the trail says. A return address names the function whose
 * frame comes next, and so that frame's fixed size: each match shows that the next slot is a live one. */
static const void *retrace(const Trail *trail, const char *base) {
    for (int i = 0; i < trail->length; i++) {
        const void *address = *(const void *const *)(base + trail->steps[i].offset);
        if (i == trail->length - 1) return tb_in_library(address) ? address : NULL;
        if (address != trail->steps[i].address) break;
    }
    return NULL;
}

/* Keeps the frames above `base`, up to the library's, which is the last. */
static void remember(Trail *trail, const char *base, const Frame *frames, int count) {
    trail->length = 0;
    for (const Frame *frame = frames; frame < frames + count; frame++) {
        if (frame->slot && (const char *)frame->slot < base) continue;
        if (!frame->slot || *frame->slot != frame->address || trail->length == TRAIL_STEPS) {
            trail->length = 0;
            return;
        }
        trail->steps[trail->length].offset = (const char *)frame->slot - base;
        trail->steps[trail->length++].address = frame->address;
    }
}

/* Behind a subclass adapter: a frame in the vendor's library, else one in its bindings, else NULL. Unwinding takes longer
 * than the callback, so the way up is kept in `trail`, and the next call only checks that it is the same. */
__attribute__((noinline)) const void *tb_caller_on_stack(Trail *trail) {
    const char *base = __builtin_frame_address(0);
    const void *found = retrace(trail, base);
    if (found) return found;
    Frame frames[TB_MAX_FRAMES];
    for (int limit = TRAIL_STEPS; limit <= TB_MAX_FRAMES; limit *= 4)
        for (int i = 0, count = tb_stack(frames, limit); i < count; i++) {
            if (tb_in_bindings(frames[i].address)) found = frames[i].address;
            if (!tb_in_library(frames[i].address)) continue;
            remember(trail, base, frames, i + 1);
            return frames[i].address;
        }
    return found;
}

static bool parse(PyObject *pair, Range *range) {
    unsigned long long start, end;
    if (!PyArg_ParseTuple(pair, "KK", &start, &end)) return false;
    *range = (Range){(uintptr_t)start, (uintptr_t)(end - start)};
    return true;
}

PyObject *tb_set_vendor_ranges(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *of_bindings, *of_libraries;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &of_bindings, &PyList_Type, &of_libraries)) return NULL;
    if (bindings.size) return PyErr_Format(PyExc_RuntimeError, "the vendor's code is located once per process");
    for (; library_count < PyList_Size(of_libraries) && library_count < MAX_RANGES; library_count++)
        if (!parse(PyList_GetItem(of_libraries, library_count), &libraries[library_count])) return NULL;
    return parse(of_bindings, &bindings) ? tb_none() : NULL;
}
