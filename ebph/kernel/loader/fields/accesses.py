"""The fields that every access and origin needs."""

FIELDS = {
    "FILE_MODE": "file.f_mode",
    "FILE_PRIVATE": "file.private_data",
    "DENTRY_HASH": "dentry.d_name.hash_len",
    "DENTRY_LENGTH": "dentry.d_name.len",
    "INODE_MODE": "inode.i_mode",
    "INODE_OWNER": "inode.i_uid",
    "INODE_DEVICE": "inode.i_rdev",
    "CRED_GID": "cred.gid",
    "CRED_EGID": "cred.egid",
    "CRED_CAPABILITIES": "cred.cap_effective",
    "CRED_EUID": "cred.euid",
    "CRED_FSUID": "cred.fsuid",
    "PID_NUMBERS": "pid.numbers",
    "CSS_SET_STATES": "css_set.subsys",
    "CSS_CGROUP": "cgroup_subsys_state.cgroup",
    "KERNFS_ID": "kernfs_node.id",
    "KERNFS_HASH": "kernfs_node.hash",
    "KERNFS_ATTRIBUTES": "kernfs_node.iattr",
    "KERNFS_OWNER": "kernfs_iattrs.ia_uid",
    "SOCKET_SOCK": "socket.sk",
    "SOCK_FAMILY": "sock_common.skc_family",
}
ENUMERATORS = {"cgroup_subsys_id.pids_cgrp_id": -1}
