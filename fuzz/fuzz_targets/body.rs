#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| polite_crawler::decode_any_body(bytes));
