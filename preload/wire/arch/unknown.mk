$(error fragtrace is built for x86-64 or aarch64, and $(CC) builds for $(CPU); on 32-bit Arm, use a 64-bit system)
