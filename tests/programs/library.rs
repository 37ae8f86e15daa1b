// SPDX-License-Identifier: MIT
// A library for burn.c, in Rust.
mod cart {
    #[inline(never)]
    pub fn total(turns: i64) {
        for _ in 0..turns {
            unsafe { std::arch::asm!("") };
        }
    }
}

#[no_mangle]
pub extern "C" fn in_library(turns: i64) {
    cart::total(turns)
}
