"""Message classes for types whose generated packages are not installed, good for raw traffic over Fast DDS.

Raw bytes are never converted, so all that DDS needs of a type is its name and hash. A stand-in is a private
copy of the C type support of std_msgs/String, with those two replaced.
"""

import ctypes
import functools
from importlib.util import find_spec

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pose_eval_ros.io.messages.definitions import definition_of

PACKAGES = ("tf2_msgs", "vision_msgs")
IDENTIFIER, DATA, DISPATCH, HASH = range(4)  # The first words of rosidl_message_type_support_t.
NAMESPACE, NAME = range(2)  # And of Fast DDS's message_type_support_callbacks_t.
WORD = ctypes.c_void_p
IN_USE = []  # C code points into these for as long as the process lives.


def write_packages(folder):
    """Makes the missing packages importable from a folder."""
    for package in PACKAGES:
        if find_spec(package) is None:
            (folder / package).mkdir(parents=True)
            source = f"from support.stand_in_types import module_getattr\n__getattr__ = module_getattr({package!r})\n"
            (folder / package / "msg.py").write_text(source)


def module_getattr(package):
    def find(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return stand_in(f"{package}/msg/{name}")

    return find


@functools.cache
def stand_in(type_name):
    from std_msgs.msg import String

    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition_of(type_name), type_name))
    fields = {name: _idl(description) for name, description in store.fielddefs[type_name][1]}

    type(String).__import_type_support__()
    support = _renamed_support(type(String)._TYPE_SUPPORT, type_name, store.hash_rihs01(type_name))
    metaclass = type("StandIn", (type(String),), {"_TYPE_SUPPORT": support, "__import_type_support__": lambda: None})
    members = {"get_fields_and_field_types": staticmethod(lambda: fields)}
    return metaclass(type_name.split("/")[-1], (), members)


def _idl(description):
    kind, detail = description
    if kind == Nodetype.BASE:
        return detail[0]
    if kind == Nodetype.NAME:
        return detail.replace("/msg/", "/")
    return f"{_idl(detail[0])}[{detail[1]}]" if kind == Nodetype.ARRAY else f"sequence<{_idl(detail[0])}>"


def _address(kept):
    IN_USE.append(kept)
    return ctypes.cast(kept, WORD).value


def _copy(address, words):
    return (WORD * words)(*(WORD * words).from_address(address))


def _renamed_support(capsule, type_name, type_hash):
    api = ctypes.PyDLL(None)
    api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = WORD, ctypes.py_object
    original = api.PyCapsule_GetPointer(ctypes.py_object(capsule), None)
    generic = _copy(original, 6)
    Dispatch = ctypes.CFUNCTYPE(WORD, WORD, ctypes.c_char_p)
    dispatch = Dispatch(generic[DISPATCH])

    specific = _copy(dispatch(original, b"rosidl_typesupport_fastrtps_c"), 6)
    callbacks = _copy(specific[DATA], 8)
    namespace, _, name = type_name.replace("/", "::").rpartition("::")
    callbacks[NAMESPACE] = _address(ctypes.create_string_buffer(namespace.encode()))
    callbacks[NAME] = _address(ctypes.create_string_buffer(name.encode()))
    specific[DATA] = _address(callbacks)

    digest = _address(ctypes.create_string_buffer(b"\x01" + bytes.fromhex(type_hash[len("RIHS01_") :])))
    generic[HASH] = specific[HASH] = _address(ctypes.CFUNCTYPE(WORD, WORD)(lambda _: digest))
    ours = {ctypes.string_at(specific[IDENTIFIER]): _address(specific)}
    generic[DISPATCH] = _address(Dispatch(lambda _, wanted: ours.get(wanted) or dispatch(original, wanted)))
    return api.PyCapsule_New(WORD(_address(generic)), None, None)
