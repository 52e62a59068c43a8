//! Writes `include/` from the library's source. With `--check`, fails if a header is stale instead.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Header {
    path: &'static str,
    summary: &'static str,
    /// Files and folders under `src/`. The header declares every function and type in them.
    sources: &'static [&'static str],
    /// Files under `src/` from which it repeats the types that it needs, so that it can be used alone.
    borrows_from: &'static [&'static str],
    borrowed_unused: &'static [&'static str],
    includes: &'static [&'static str],
    /// The macro that marks its functions.
    marker: &'static str,
    macros: &'static str,
}

const PLAIN: Header = Header {
    path: "",
    summary: "",
    sources: &[],
    borrows_from: &[],
    borrowed_unused: &[],
    includes: &[],
    marker: "MXNET_DLL",
    macros: "",
};

const HEADERS: [Header; 6] = [
    Header {
        path: "mxnet/c_api.h",
        summary: "The MXNet C API.

A function returns 0, or -1 after which MXGetLastError says why. A returned string or list belongs to the
library, and lasts until the same thread next receives one of its kind. A returned handle belongs to the
caller. Every function that frees a handle accepts null.

Dtypes: 0 float32, 1 float64, 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64, 7 bool, 12 bfloat16.
Devices: 1 cpu, 2 gpu, 3 pinned, 5 shared. Storage types: 0 dense, 1 row-sparse, 2 CSR.",
        sources: &["c_api"],
        macros: "
#define MXNET_DLL

#ifdef __cplusplus
#define DEFAULT(x) = x
#else
#define DEFAULT(x)
#endif",
        ..PLAIN
    },
    Header {
        path: "mxnet/c_predict_api.h",
        summary: "Running a saved model. A function returns 0, or -1 after which MXGetLastError says why.",
        sources: &["predict/create.rs", "predict/run.rs", "predict/array_list.rs", "c_api/error.rs"],
        borrows_from: &["c_api/types.rs"],
        borrowed_unused: &["mx_uint", "mx_float"],
        macros: "\n#define MXNET_DLL",
        ..PLAIN
    },
    Header {
        path: "mxnet/c_api_test.h",
        summary: "Hooks for test suites.",
        sources: &["testing.rs"],
        includes: &["mxnet/c_api.h"],
        ..PLAIN
    },
    Header {
        path: "mxnet/runtime/c_runtime_api.h",
        summary: "Functions that take and return dynamically typed values.",
        sources: &["packed.rs"],
        includes: &["dlpack/dlpack.h", "mxnet/c_api.h"],
        ..PLAIN
    },
    Header {
        path: "nnvm/c_api.h",
        summary: "Operators, symbols and graphs. Handles and conventions are those of mxnet/c_api.h.",
        sources: &["nnvm"],
        borrows_from: &["c_api/types.rs"],
        marker: "NNVM_DLL",
        macros: "\n#define NNVM_DLL",
        ..PLAIN
    },
    Header {
        path: "dlpack/dlpack.h",
        summary: "The types of DLPack 0.2, by which libraries share tensors without copying.",
        sources: &["dlpack.rs"],
        macros: "
#define DLPACK_VERSION 020
#define DLPACK_DLL

#ifdef __cplusplus
#define DLPACK_EXTERN_C extern \"C\"
#else
#define DLPACK_EXTERN_C
#endif",
        ..PLAIN
    },
];

/// The trailing arguments that C++ callers may omit.
const DEFAULTS: [(&str, &[&str]); 8] = [
    ("MXFuncGetInfo", &["NULL"]),
    ("MXSymbolGetAtomicSymbolInfo", &["NULL"]),
    ("MXCreateCachedOpEX", &["false"]),
    ("MXKVStoreGetNumDeadNode", &["60"]),
    ("MXEnginePushAsync", &["NULL", "0", "NULL", "false"]),
    ("MXEnginePushAsyncND", &["NULL", "0", "NULL", "false"]),
    ("MXEnginePushSync", &["NULL", "0", "NULL"]),
    ("MXEnginePushSyncND", &["NULL", "0", "NULL"]),
];

/// In C these name functions, where Rust can name only pointers to them.
const FUNCTION_TYPES: [&str; 3] = ["MXKVStoreUpdater", "MXKVStoreStrUpdater", "MXKVStoreServerController"];

fn main() -> Result<ExitCode> {
    let check = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => false,
        [flag] if flag == "--check" => true,
        _ => return Err("usage: mxrs-headers [--check]".into()),
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut status = ExitCode::SUCCESS;
    for header in &HEADERS {
        let (text, path) = (header.generate(&root)?, root.join("include").join(header.path));
        if fs::read_to_string(&path).is_ok_and(|committed| committed == text) {
            continue;
        }
        if check {
            eprintln!("include/{} is stale: run `cargo run -p mxrs-headers`", header.path);
            status = ExitCode::FAILURE;
        } else {
            fs::create_dir_all(path.parent().expect("it is under include/"))?;
            fs::write(&path, text)?;
        }
    }
    Ok(status)
}

impl Header {
    fn generate(&self, root: &Path) -> Result<String> {
        let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
        let summary: String =
            self.summary.lines().map(|line| format!(" * {line}").trim_end().to_owned() + "\n").collect();
        config.header = Some(format!("/*\n{summary} */"));
        config.include_guard = Some(self.path.to_uppercase().replace(['/', '.'], "_") + "_");
        config.sys_includes.extend(self.includes.iter().map(|&name| name.into()));
        config.after_includes = Some(self.macros.into()).filter(|macros: &String| !macros.is_empty());
        config.function.prefix = Some(self.marker.into());
        config.export.include.extend(self.borrowed_unused.iter().map(|&name| name.into()));

        let own = rust_files(&root.join("src"), self.sources)?;
        for file in &own {
            config.export.include.extend(public_types(&fs::read_to_string(file)?));
        }
        let files = own.into_iter().chain(rust_files(&root.join("src"), self.borrows_from)?);
        let builder = files.fold(cbindgen::Builder::new().with_config(config), cbindgen::Builder::with_src);
        let mut text = Vec::new();
        builder.generate()?.write(&mut text);
        Ok(add_what_rust_cannot_say(String::from_utf8(text)?))
    }
}

/// Leaves out `mod.rs`, from which cbindgen would find the other files a second time.
fn rust_files(src: &Path, names: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in names.iter().map(|name| src.join(name)) {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                files.push(entry?.path());
            }
        } else {
            files.push(path);
        }
    }
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension == "rs") && !file.ends_with("mod.rs")
    });
    files.sort();
    Ok(files)
}

/// cbindgen omits a type that no function mentions unless it is asked for by name.
fn public_types(source: &str) -> impl Iterator<Item = String> {
    source.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        ["pub", "type" | "struct" | "enum" | "union", name, ..] => Some(name.to_owned()),
        _ => None,
    })
}

fn add_what_rust_cannot_say(mut text: String) -> String {
    for name in FUNCTION_TYPES {
        text = text.replace(&format!("typedef void (*{name})"), &format!("typedef void ({name})"));
    }
    for (function, defaults) in DEFAULTS {
        let Some(start) = text.find(&format!("int {function}(")) else { continue };
        let mut end = start + text[start..].find(");").expect("a prototype ends");
        for default in defaults.iter().rev() {
            text.insert_str(end, &format!(" DEFAULT({default})"));
            end = text[..end].rfind(',').expect("the first argument has no default");
        }
    }
    text
}
