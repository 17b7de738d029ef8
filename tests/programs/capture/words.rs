// Counts words on several threads, and leaks one buffer.
use std::collections::BTreeMap;

#[inline(never)]
fn leak_buffer() {
    std::hint::black_box(Box::leak(vec![1u8; 12345].into_boxed_slice()));
}

fn count(step: usize) -> usize {
    let mut words = BTreeMap::new();
    for i in 0..20000 {
        *words.entry(format!("word{}", i * step % 977)).or_insert(0) += 1;
    }
    words.len()
}

fn main() {
    leak_buffer();
    let threads: Vec<_> = (1..4).map(|step| std::thread::spawn(move || count(step))).collect();
    for thread in threads {
        println!("{}", thread.join().unwrap());
    }
    println!("{}", std::panic::catch_unwind(|| panic!("on purpose")).is_err());
}
