//! Gives the library nvJitLink's name, by which programs ask for it and cuda-pathfinder finds it loaded.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // Programs built against NVIDIA's library also want that name as each symbol's version,
        // which only GNU's linker can add to the list of symbols that rustc gives it.
        for argument in ["-Wl,-soname,libnvJitLink.so.13", "-fuse-ld=bfd", "-Wl,--default-symver"] {
            println!("cargo::rustc-cdylib-link-arg={argument}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
