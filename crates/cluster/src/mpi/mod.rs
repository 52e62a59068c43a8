//! MPI, loaded at run time. Only bytes travel, so little of its two ABIs matters.

mod group;
mod search;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

use mxrs_core::{Error, Result, bail, ensure};

pub use self::group::{Group, Request};
pub use self::search::Family;

/// An `int` in MPICH and a pointer in Open MPI. On the little-endian systems that have MPI either takes one register or
/// stack slot as an argument, and fits a zeroed word as a result.
type Handle = usize;
/// Larger than either's `MPI_Status`.
type Status = [c_int; 8];

const THREAD_MULTIPLE: c_int = 3;
const LONGEST_TEXT: usize = 8192;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[expect(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn find(library: &libloading::Library) -> Result<Self> {
                Ok(Self { $(
                    // SAFETY: this is its signature in the MPI standard, and the library is never unloaded.
                    $name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| Error::new(concat!("it lacks ", stringify!($name))))?,
                )* })
            }
        }
    };
}

functions! {
    MPI_Get_library_version(*mut c_char, *mut c_int);
    MPI_Error_string(c_int, *mut c_char, *mut c_int);
    MPI_Initialized(*mut c_int);
    MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int);
    MPI_Query_thread(*mut c_int);
    MPI_Finalize();
    MPI_Finalized(*mut c_int);
    MPI_Comm_rank(Handle, *mut c_int);
    MPI_Comm_size(Handle, *mut c_int);
    MPI_Comm_split(Handle, c_int, c_int, *mut Handle);
    MPI_Comm_set_errhandler(Handle, Handle);
    MPI_Isend(*const u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Irecv(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    MPI_Iprobe(c_int, c_int, Handle, *mut c_int, *mut Status);
    MPI_Get_count(*const Status, Handle, *mut c_int);
    MPI_Test(*mut Handle, *mut c_int, *mut Status);
    MPI_Ibcast(*mut u8, c_int, Handle, c_int, Handle, *mut Handle);
    MPI_Igatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, c_int, Handle, *mut Handle);
    MPI_Iallgatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle, *mut Handle);
    MPI_Ialltoallv(
        *const u8, *const c_int, *const c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle, *mut Handle
    );
}

/// Calls one of MPI's functions, and gives a `Result`. It is unsafe.
macro_rules! call {
    ($mpi:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $mpi.check(stringify!($name), ($mpi.functions.$name)($($argument),*))
    };
}
use call;

struct Constants {
    world: Handle,
    byte: Handle,
    errors_return: Handle,
    in_place: usize,
    any_source: c_int,
    /// The position of `MPI_SOURCE` in a status.
    source: usize,
}

impl Constants {
    const MPICH: Self = Self {
        world: 0x4400_0000,
        byte: 0x4c00_010d,
        errors_return: 0x5400_0001,
        in_place: usize::MAX,
        any_source: -2,
        source: 2,
    };

    /// `None` for any other MPI.
    fn of_open_mpi(library: &libloading::Library) -> Option<Self> {
        // SAFETY: the symbol is only taken as an address.
        let address =
            |name: &str| unsafe { library.get::<*const ()>(name) }.ok().map(|symbol| *symbol as Handle);
        Some(Self {
            world: address("ompi_mpi_comm_world")?,
            byte: address("ompi_mpi_byte")?,
            errors_return: address("ompi_mpi_errors_return")?,
            in_place: 1,
            any_source: -1,
            source: 0,
        })
    }
}

pub struct Mpi {
    functions: Functions,
    constants: Constants,
    path: PathBuf,
    /// Whether the program started MPI, and so will end it.
    is_borrowed: bool,
}

/// The MPI that a job would use, or how to get one. It is not loaded.
pub fn find_mpi() -> Result<PathBuf> {
    search::installed(&Family::of_launcher())
}

/// For a job that has failed, and so cannot end MPI: MPICH's shared memory would outlive it.
pub fn remove_shared_memory() {
    for file in mxrs_platform::libraries::loaded_files() {
        if file.to_string_lossy().starts_with("/dev/shm/mpich_") {
            let _ = std::fs::remove_file(file);
        }
    }
}

/// Whether it is MPI's own report of a call that failed.
pub fn is_from_mpi(error: &Error) -> bool {
    error.message().starts_with("MPI_")
}

impl Mpi {
    pub fn load(families: &[Family]) -> Result<&'static Self> {
        let (path, library) = search::open(families)?;
        let library = Box::leak(Box::new(library));
        let functions = Functions::find(library).map_err(|error| error.within(path.display()))?;
        let open_mpi = Constants::of_open_mpi(library);
        let family = if open_mpi.is_some() { Family::OpenMpi } else { Family::Mpich };
        if !families.contains(&family) {
            bail!("{} is {family}, but this way of launching needs {}", path.display(), families[0]);
        }
        let mut is_started = 0;
        // SAFETY: it may be called at any time.
        unsafe { (functions.MPI_Initialized)(&mut is_started) };
        let constants = open_mpi.unwrap_or(Constants::MPICH);
        log::info!("MPI is {}", path.display());
        Ok(Box::leak(Box::new(Self { functions, constants, path, is_borrowed: is_started != 0 })))
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn has_started(&self) -> bool {
        self.is_borrowed
    }

    pub fn has_libfabric(&self) -> bool {
        // SAFETY: it may be called at any time, and the buffer is as long as MPI's longest text.
        let version =
            text(|buffer, length| unsafe { (self.functions.MPI_Get_library_version)(buffer, length) });
        version.lines().any(|line| line.contains("Device:") && line.contains("ofi"))
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the buffer is as long as MPI's longest text.
        let reason =
            text(|buffer, length| unsafe { (self.functions.MPI_Error_string)(code, buffer, length) });
        bail!("{function} failed: {}", reason.lines().last().unwrap_or_default())
    }

    /// Gives a group of all the processes. `variables` are set, or unset, only while MPI starts: a child must not take
    /// them for its own.
    pub fn start(&'static self, variables: &[(&str, Option<String>)]) -> Result<Group> {
        let mut level = 0;
        if self.is_borrowed {
            // SAFETY: MPI has started.
            unsafe { call!(self, MPI_Query_thread(&mut level)) }?;
            ensure!(level == THREAD_MULTIPLE, "this program has started MPI without MPI_THREAD_MULTIPLE");
        } else {
            let before: Vec<_> =
                variables.iter().map(|&(name, _)| (name, std::env::var(name).ok())).collect();
            set_variables(variables);
            // Our own calls come from this thread alone, but the program may make more.
            // SAFETY: MPI has not started, and needs no arguments.
            let started =
                unsafe { call!(self, MPI_Init_thread(null_mut(), null_mut(), THREAD_MULTIPLE, &mut level)) };
            set_variables(&before);
            started?;
        }
        Group::of_handle(self, self.constants.world)?.split(0)
    }

    fn finish(&self) -> Result<()> {
        let mut has_ended = 0;
        // SAFETY: MPI has started, on this thread unless it is borrowed.
        unsafe {
            call!(self, MPI_Finalized(&mut has_ended))?;
            if self.is_borrowed || has_ended != 0 { Ok(()) } else { call!(self, MPI_Finalize()) }
        }
    }
}

fn text(fill: impl FnOnce(*mut c_char, *mut c_int) -> c_int) -> String {
    let mut buffer = vec![0_u8; LONGEST_TEXT + 1];
    fill(buffer.as_mut_ptr().cast(), &mut 0);
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned()
}

fn set_variables(variables: &[(&str, Option<String>)]) {
    for (name, value) in variables {
        let (name, value) = (
            CString::new(*name).unwrap_or_default(),
            value.as_deref().and_then(|text| CString::new(text).ok()),
        );
        // SAFETY: both are C strings. MPI can be told these things in no other way, and itself sets variables as it
        // starts, while the thread that creates the store waits.
        unsafe {
            mxrs_platform::environment::set(
                &name,
                value.as_ref().map_or(std::ptr::null(), |text| text.as_ptr()),
            )
        };
    }
}
