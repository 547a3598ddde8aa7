#!/busybox sh
# The guest's first process: mounts the shared root and becomes the helper, whose command line is in "$@".
set -e
/busybox mkdir -p /bin /dev /root
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do
    [ ! -e "$module" ] || insmod "$module"
done
hostname sandbox
ip link set lo up
# Writes go straight through to the host, so its checkpoints see them.
mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000,nosuid,nodev root /root
mount -t proc proc /root/proc
mount -t devtmpfs dev /root/dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o ptmxmode=0666 devpts /root/dev/pts
mount -t tmpfs -o nosuid,nodev,size=25% shm /root/dev/shm
# A /tmp of the guest's own is faster, but would cover anything that the host has mounted there.
[ -n "$(ls -A /root/tmp)" ] || mount -t tmpfs -o nosuid,nodev,size=50% tmp /root/tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
until port=$(ls /dev/vport* 2>/dev/null); do sleep 0.01; done
exec chroot /root "$@" <>"$port" >&0
