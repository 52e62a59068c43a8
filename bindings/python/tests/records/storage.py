"""Changes of storage type."""

from harness import call, floats, ints, record

record(
    "cast_storage",
    call(floats(3, 37), stype="default"),
    call(ints(5), stype="default"),
    call(floats(3, 4), stype="csr").fails("sparse arrays", NotImplementedError),
)
