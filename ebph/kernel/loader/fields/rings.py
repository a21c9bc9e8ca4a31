"""The fields that bpf/kernel/rings.h reads. All may be missing: a kernel may lack io_uring."""

FIELDS = {
    "REQUEST_OPCODE": "io_kiocb.opcode",
    "REQUEST_FILE": "io_kiocb.file",
    "REQUEST_FLAGS": "io_kiocb.flags",
    "REQUEST_RING": "io_kiocb.ctx",
    "REQUEST_TAG": "io_kiocb.cqe.user_data",
    "REQUEST_RESULT": "io_kiocb.cqe.res",
    "REQUEST_FD": "io_kiocb.cqe.fd",
    "REQUEST_DATA": "io_kiocb.async_data",
    "RING_CHAIN": "io_ring_ctx.submit_state.link.head",
    "RING_FILES": "io_ring_ctx.file_table.data.nodes io_ring_ctx.file_table.files",
    "RING_FILE_COUNT": "io_ring_ctx.file_table.data.nr io_ring_ctx.nr_user_files",
    "FILENAME_TEXT": "filename.name",
    "OPEN_FOLDER": "io_open.dfd",
    "OPEN_NAME": "io_open.filename",
    "OPEN_SLOT": "io_open.file_slot",
    "OPEN_FLAGS": "io_open.how.flags",
    "OPEN_RESOLVE": "io_open.how.resolve",
    "UNLINK_FOLDER": "io_unlink.dfd",
    "UNLINK_NAME": "io_unlink.filename",
    "UNLINK_FLAGS": "io_unlink.flags",
    "MKDIR_FOLDER": "io_mkdir.dfd",
    "MKDIR_NAME": "io_mkdir.filename",
    "XATTR_NAME": "io_xattr.filename",
    **{
        f"{call.upper()}_{name}": f"io_{call}.{field}"
        for call in ("rename", "link")
        for name, field in {
            "FOLDER": "new_dfd",
            "NAME": "newpath",
            "OLD_FOLDER": "old_dfd",
            "OLD_NAME": "oldpath",
            "FLAGS": "flags",
        }.items()
    },
    "NEW_SOCKET_FAMILY": "io_socket.domain",
    "NEW_SOCKET_TYPE": "io_socket.type",
    "NEW_SOCKET_PROTOCOL": "io_socket.protocol",
    "CONNECT_ADDRESS": "io_connect.addr",
    "CONNECT_LENGTH": "io_connect.addr_len",
    "SEND_HEADER": "io_sr_msg.umsg",
    "SEND_FLAGS": "io_sr_msg.msg_flags",
    "MESSAGE_NAME": "io_async_msghdr.msg.msg_name",
    "MESSAGE_LENGTH": "io_async_msghdr.msg.msg_namelen",
    "MESSAGE_ADDRESS": "io_async_msghdr.addr",
}
"""If any is missing, it is 0, as is HAS_RING_FIELDS, and requests are only counted as missed."""
OPTIONAL_FIELDS = {
    "NODE_FILE": "io_rsrc_node.file_ptr",
    "LATE_CONNECT": "io_async_connect.address",
    "SEND_ADDRESS": "io_sr_msg.addr",
    "SEND_LENGTH": "io_sr_msg.addr_len",
    "BIND_LENGTH": "io_bind.addr_len",
}
TRACEPOINTS = (
    "io_uring_complete",
    "io_uring_cqe_overflow",
    "io_uring_submit_req",
    "io_uring_submit_sqe",
)
