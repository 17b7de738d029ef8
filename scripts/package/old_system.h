/* What the portable build's headers, of glibc 2.28 and Linux 4.18, lack. It precedes every file. */
#ifndef SCRIPTS_PACKAGE_OLD_SYSTEM_H
#define SCRIPTS_PACKAGE_OLD_SYSTEM_H

/* Newer system calls have the same number on every CPU. */
#define SYS_pidfd_open 434
#define SYS_clone3 435
#define SYS_close_range 436

#define MREMAP_DONTUNMAP 4
#define STATX_ATTR_MOUNT_ROOT 0x2000

#define closefrom g_closefrom
int g_closefrom(int lowest);

#endif
