// Leaks 7,007 bytes through Rust's standard library, from a method.
mod books {
    pub struct Ledger;

    impl Ledger {
        #[inline(never)]
        pub fn open(size: usize) -> usize {
            std::hint::black_box(vec![1u8; size].leak()).len()
        }
    }
}

fn main() {
    println!("{}", books::Ledger::open(std::hint::black_box(7007)));
}
