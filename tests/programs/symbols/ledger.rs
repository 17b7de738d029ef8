// Leaks 7,007 bytes through Rust's standard library, from a method, and 7,009 from a trait's.
mod books {
    pub struct Ledger;

    impl Ledger {
        #[inline(never)]
        pub fn open(size: usize) -> usize {
            std::hint::black_box(vec![1u8; size].leak()).len()
        }
    }

    impl Clone for Ledger {
        #[inline(never)]
        fn clone(&self) -> Self {
            std::hint::black_box(vec![1u8; 7009].leak());
            Ledger
        }
    }
}

fn main() {
    println!("{}", books::Ledger::open(std::hint::black_box(7007)));
    std::hint::black_box(books::Ledger.clone());
}
