"""Defines the protobuf frame in which Feishu's long connection carries events and their acknowledgements."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# Fields that are not named here are kept as they are when a frame is sent back.
_SCHEMA = """
name: "feishu.proto"
message_type {
  name: "Header"
  field { number: 1 name: "key" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 2 name: "value" type: TYPE_STRING label: LABEL_REQUIRED }
}
message_type {
  name: "Frame"
  field { number: 1 name: "SeqID" type: TYPE_UINT64 label: LABEL_REQUIRED }
  field { number: 2 name: "LogID" type: TYPE_UINT64 label: LABEL_REQUIRED }
  field { number: 3 name: "service" type: TYPE_INT32 label: LABEL_REQUIRED }
  field { number: 4 name: "method" type: TYPE_INT32 label: LABEL_REQUIRED }
  field { number: 5 name: "headers" type: TYPE_MESSAGE type_name: ".Header" label: LABEL_REPEATED }
  field { number: 8 name: "payload" type: TYPE_BYTES label: LABEL_OPTIONAL }
}
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))

Frame: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Frame"))
