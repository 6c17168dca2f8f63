"""Protobuf as its users make it: compiled by protoc, and registered and framed by Confluent's serializer."""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClassesForFiles
from google.type import money_pb2


def compile_protos(files):
    """Gives the class of each message that is not nested, by its full name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        includes = "-I.", f"-I{Path(money_pb2.__file__).parents[2]}"
        protoc = sys.executable, "-m", "grpc_tools.protoc", *includes, "--include_imports", "-oall", *files
        subprocess.run(protoc, cwd=folder, check=True)
        compiled = FileDescriptorSet.FromString(Path(folder, "all").read_bytes()).file
    pool = DescriptorPool()
    for file in compiled:
        pool.Add(file)
    return GetMessageClassesForFiles([file.name for file in compiled], pool)


def serializer(registry, kind, headers=None):
    """Gives a function from a message to its value. With a list of `headers`, the schema's id goes there."""
    from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
    from confluent_kafka.serialization import SerializationContext

    settings = {"subject.name.strategy.type": "RECORD"}
    if headers is not None:
        settings["schema.id.serializer"] = header_schema_id_serializer
    serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry.url}), settings)
    return lambda message: serialize(message, SerializationContext("topic", "value", headers))
