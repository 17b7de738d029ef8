// Has a prefixed jemalloc as its global allocator, as the crate tikv-jemallocator gives it. Threads
// free a burst of buffers and sleep, and one buffer leaks.
use std::alloc::{GlobalAlloc, Layout};
use std::sync::{Arc, Barrier};

extern "C" {
    fn dlsym(handle: usize, name: *const u8) -> Option<extern "C" fn(*const u8)>;
    fn _rjem_malloc(size: usize) -> *mut u8;
    fn _rjem_calloc(count: usize, size: usize) -> *mut u8;
    fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

fn flags(layout: Layout) -> i32 {
    if layout.align() <= 8 { 0 } else { layout.align().trailing_zeros() as i32 }
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if flags(layout) == 0 { _rjem_malloc(layout.size()) } else { _rjem_mallocx(layout.size(), flags(layout)) }
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if flags(layout) == 0 { _rjem_calloc(1, layout.size()) } else { _rjem_mallocx(layout.size(), flags(layout) | 64) }
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        _rjem_rallocx(block, size, flags(layout))
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[inline(never)]
fn leak_buffer() {
    std::hint::black_box(Box::leak(vec![1u8; 12345].into_boxed_slice()));
}

#[inline(never)]
fn message_buffer() -> Vec<u8> {
    std::hint::black_box(vec![1u8; 250_000])
}

fn main() {
    leak_buffer();
    let barrier = Arc::new(Barrier::new(5));
    for _ in 0..4 {
        let barrier = barrier.clone();
        std::thread::spawn(move || {
            let messages: Vec<_> = (0..200).map(|_| message_buffer()).collect();
            barrier.wait();
            drop(messages);
            barrier.wait();
            std::thread::park();
        });
    }
    barrier.wait();
    barrier.wait();
    if let Some(mark) = unsafe { dlsym(0, b"fragtrace_mark\0".as_ptr()) } {
        mark(b"idle\0".as_ptr());
    }
}
