"""The fields that bpf/kernel/lookup.h reads, to find the file that a name stands for."""

FIELDS = {
    "DENTRY_FLAGS": "dentry.d_flags",
    "DENTRY_HASH": "dentry.d_name.hash_len",
    "DENTRY_CHAIN": "dentry.d_hash",
    "DENTRY_CHAIN_BACK": "dentry.d_hash.pprev",
    "MOUNT_CHILDREN": "mount.mnt_mounts",
    "MOUNT_SIBLING": "mount.mnt_child",
    "INODE_MODE": "inode.i_mode",
    "INODE_LINK": "inode.i_link",
    "INODE_MAPPING": "inode.i_mapping",
    "SB_PRIVATE": "super_block.s_fs_info",
    "SB_BLOCK_BITS": "super_block.s_blocksize_bits",
    "SB_BLOCK_DEVICE": "super_block.s_bdev",
    "MAPPING_PAGES": "address_space.i_pages.xa_head",
    "XARRAY_SHIFT": "xa_node.shift",
    "XARRAY_SLOTS": "xa_node.slots",
    "PAGE_PRIVATE": "folio.private",
    "PROC_INODE": "proc_inode.vfs_inode",
    "PROC_PID": "proc_inode.pid",
    "PROC_FD": "proc_inode.fd",
    "PROC_PID_NS": "proc_fs_info.pid_ns",
    "PID_NS_LEVEL": "pid_namespace.level",
    "PID_NUMBERS": "pid.numbers",
    "UPID_NS": "upid.ns",
    "BUFFER_BLOCK": "buffer_head.b_blocknr",
    "BUFFER_DATA": "buffer_head.b_data",
}
OPTIONAL_FIELDS = {
    "DENTRY_SEED": "dentry.d_seed",  # where there is none, a folder's address salts the hash
    "DEVICE_MAPPING": "block_device.bd_mapping",
    "DEVICE_INODE": "block_device.bd_inode",
}
ENUMERATORS = {"dentry_flags.DCACHE_MOUNTED": 0x10000}
