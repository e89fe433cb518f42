#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| polite_frontier::decode_any_record(bytes));
