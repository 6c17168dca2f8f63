"""From the files of a Protobuf schema, as a registry serves them with `format=serialized`, to their descriptors."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from shadow.errors import RecordError
from shadow.wording import clipped

#: An import knows a file by its reference's name. The file's own is lost in Confluent's registry, or is "default".
_ROOT = "<the schema>"
_GOOGLES = re.compile(r"google/(protobuf|type)/([a-z_]+)\.proto")
_DECIMAL = FileDescriptorProto(
    package="confluent.type",
    syntax="proto3",
    message_type=[
        DescriptorProto(
            name="Decimal",
            field=[
                FieldDescriptorProto(name="value", number=1, type=FieldDescriptorProto.TYPE_BYTES),
                FieldDescriptorProto(name="precision", number=2, type=FieldDescriptorProto.TYPE_UINT32),
                FieldDescriptorProto(name="scale", number=3, type=FieldDescriptorProto.TYPE_INT32),
            ],
        )
    ],
)
_CONFLUENTS = {
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": FileDescriptorProto(
        dependency=["confluent/type/decimal.proto"], public_dependency=[0]
    ),
}


def link(schema: str, references: Mapping[str, str]) -> list[FileDescriptor]:
    """Give the descriptors of all that the schema imports, and last its own. They are in a pool of their own."""
    texts, pool = {**references, _ROOT: schema}, DescriptorPool()
    files: dict[str, FileDescriptor | None] = {}
    missing: list[str] = []

    def add(name: str) -> None:
        if name in files:
            return
        files[name] = None
        if (file := _built_in(name)) is None:
            # A file that only defines options, as confluent/meta.proto does, is not needed to read a message.
            missing.extend([] if name in texts else [name])
            file = _parsed(texts.get(name, ""))
        file.name = name
        for each in file.dependency:
            add(each)
        files[name] = pool.AddSerializedFile(file.SerializeToString())

    try:
        add(_ROOT)
    except (TypeError, ValueError, RecursionError) as error:
        lacks = f"; it has no reference for {clipped(', '.join(missing), 200)}" if missing else ""
        raise RecordError(f"it is not a valid Protobuf schema ({clipped(str(error), 200)}){lacks}") from None
    return [file for file in reversed(files.values()) if file]


def is_built_in(file: FileDescriptor) -> bool:
    """Whether its types are the well-known ones, and do not merely have their names."""
    return _built_in(file.name) is not None


def _built_in(name: str) -> FileDescriptorProto | None:
    """Registries and serializers take these files as known, and give no reference for them."""
    if known := _CONFLUENTS.get(name):
        return FileDescriptorProto.FromString(known.SerializeToString())
    if found := _GOOGLES.fullmatch(name):
        with suppress(ModuleNotFoundError):
            module = import_module("google.{}.{}_pb2".format(*found.groups()))
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _parsed(text: str) -> FileDescriptorProto:
    if ";" in text or "{" in text:
        raise RecordError("it is Protobuf, and the registry gives only its text, as it lacks format=serialized")
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except DecodeError:
        raise ValueError("its descriptor is corrupt") from None
    # Extensions are not read. As unknown fields they take no memory beyond their bytes.
    for scope in (file, *_with_nested(file.message_type)):
        scope.ClearField("extension")
    return file


def _with_nested(types: Iterable[DescriptorProto]) -> Iterator[DescriptorProto]:
    for each in types:
        yield each
        yield from _with_nested(each.nested_type)
