#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| polite_crawler::read_any_sitemap(bytes));
