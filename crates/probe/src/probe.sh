#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154
#
# Runs in place of Alpine's init, which would mount every disk in search of its packages, and so
# replay their journals. Here disks are only ever opened by `dd if=`.
#
# The kernel hands over its arguments as variables: seedbed_drivers, seedbed_report, seedbed_waiting,
# seedbed_off, seedbed_linger and, if the machine is known, seedbed_mac.
# udhcpc sets interface, ip, mask and router.

main() {
	/bin/busybox mkdir -p /bin /sbin /usr/bin /usr/sbin /proc /sys /dev /drivers /lib/modules /lib/firmware
	/bin/busybox --install -s
	export PATH=/usr/sbin:/usr/bin:/sbin:/bin
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t devtmpfs devtmpfs /dev

	# Under UEFI, Alpine's kernel shows nothing on a screen without simpledrm.
	/sbin/modprobe -qa af_packet loop squashfs simpledrm
	if ! fetch_drivers; then
		say "no port reaches the boot server; these were found: $(ports | xargs)"
		sleep 300
		return
	fi
	if mount_drivers; then
		settle
		describe >/report 2>/dev/null
	else
		record failed why "it cannot mount its drivers for Linux $(uname -r)" >/report
	fi
	cat /report
	for _ in 1 2 3 4 5; do
		call "$seedbed_report" --post-file /report && break
		sleep 2
	done
	say "waiting for Seedbed"
	while call "$seedbed_waiting" || call "$seedbed_waiting"; do sleep 1; done 2>/dev/null
	if call "$seedbed_off" 2>/dev/null; then poweroff -f; fi
	sleep "$seedbed_linger"
}

say() { echo "Seedbed's probe: $*"; }

call() { timeout 20 wget -q -O /dev/null "$@"; }

# Sound and graphics are left alone: their drivers are the ones that hang, and they hold no disk.
load_drivers() {
	cat /sys/bus/*/devices/*/modalias 2>/dev/null | grep -E '^(pci|virtio|usb|scsi|mmc|acpi|vmbus|auxiliary):' |
		grep -v '^pci:.*bc0[34]sc' | sort -u >/aliases.now
	grep -vxFf /aliases.tried /aliases.now | xargs -r /sbin/modprobe -qab 2>/dev/null
	cat /aliases.now >>/aliases.tried
}

# Returns once three seconds have brought no new device or partition, or after a minute.
settle() {
	local before now quiet=0
	echo none >/aliases.tried
	for _ in $(seq 60); do
		load_drivers
		now=$(cat /aliases.now /proc/partitions)
		if [ "$now" = "$before" ]; then quiet=$((quiet + 1)); else quiet=0; fi
		[ $quiet -lt 3 ] || return 0
		before=$now
		sleep 1
	done
}

ports() {
	for port in /sys/class/net/*; do
		if [ -e "$port/device" ] && [ ! -e "$port/phy80211" ]; then echo "${port##*/}"; fi
	done
}

# Every port is brought up, so that it shows its speed. A known machine asks only on its boot port.
fetch_drivers() {
	echo none >/aliases.tried
	for _ in $(seq 60); do
		load_drivers
		for port in $(ports); do ip link set "$port" up; done
		for port in $(ports); do
			[ "$(value "/sys/class/net/$port/carrier")" = 1 ] || continue
			[ -z "$seedbed_mac" ] || [ "$(value "/sys/class/net/$port/address")" = "$seedbed_mac" ] || continue
			udhcpc -i "$port" -fqn -t 4 -T 2 -s "$0" &&
				timeout 900 wget -q -O /drivers.squashfs "$seedbed_drivers" && return
			ip -4 address flush dev "$port"
		done
		sleep 1
	done
	return 1
}

take_lease() {
	ip address add "$ip/$mask" dev "$interface"
	[ -z "$router" ] || ip route add default via "${router%% *}" dev "$interface"
}

# The initramfs has drivers for network ports, but for hardly any disk.
mount_drivers() {
	mount -t squashfs -o loop,ro /drivers.squashfs /drivers &&
		[ -d "/drivers/modules/$(uname -r)" ] &&
		mount -o bind /drivers/modules /lib/modules || return
	[ ! -d /drivers/modules/firmware ] || mount -o bind /drivers/modules/firmware /lib/firmware
}

# One line of the report: its kind, then KEY VALUE pairs. Anything but printable ASCII becomes `?`.
record() {
	local line="$1" text
	shift
	while [ $# -gt 1 ]; do
		text=$2
		case $text in *[!\ -~]*) text=$(printf %s "$text" | tr -c ' -~' '?') ;; esac
		line="$line	$1=$text"
		shift 2
	done
	printf '%s\n' "$line"
}

# The first line of a file, without the blanks around it.
value() {
	local line
	{ read -r line <"$1"; } 2>/dev/null
	printf %s "$line"
}

bytes() { dd if="$1" bs=1 skip="$2" count="$3"; }

# The PCI device that is nearest to one of these paths.
controller() {
	for path; do readlink -f "$path"; done | grep -oE '[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]' | tail -n 1
}

describe() {
	local memory=0 firmware=bios dmi=/sys/class/dmi/id
	for range in /sys/firmware/memmap/*; do
		[ "$(value "$range/type")" = "System RAM" ] || continue
		memory=$((memory + $(value "$range/end") + 1 - $(value "$range/start")))
	done
	[ $memory -gt 0 ] || memory=$(($(awk '/^MemTotal/ { print $2 }' /proc/meminfo) * 1024))
	[ ! -d /sys/firmware/efi ] || firmware=uefi
	record machine cpu "$(nproc)" memory $memory firmware $firmware \
		processor "$(sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1)" \
		vendor "$(value $dmi/sys_vendor)" product "$(value $dmi/product_name)" \
		serial "$(value $dmi/product_serial)" uuid "$(value $dmi/product_uuid)"
	for port in $(ports); do describe_port "/sys/class/net/$port"; done
	for disk in /sys/block/*; do
		case ${disk##*/} in sr* | fd* | mmcblk*boot*) continue ;; esac
		if [ -e "$disk/device" ] && [ "$(value "$disk/hidden")" != 1 ] && [ "$(value "$disk/size")" != 0 ]; then
			describe_disk "$disk"
		fi
	done
	for device in /sys/bus/pci/devices/*; do
		[ -e "$device" ] || continue
		group=$(readlink "$device/iommu_group")
		record pci address "${device##*/}" vendor "$(value "$device/vendor")" \
			device "$(value "$device/device")" class "$(value "$device/class")" group "${group##*/}"
	done
	record end
}

describe_port() {
	local pci slot index
	pci=$(controller "$1/device")
	slot=$(grep -lxF "${pci%.*}" /sys/bus/pci/slots/*/address | cut -d / -f 6 | head -n 1)
	index=$(value "$1/device/acpi_index")
	record nic mac "$(value "$1/address")" speed "$(value "$1/speed")" pci "$pci" slot "$slot" \
		onboard "${index:-$(value "$1/device/index")}" port "$(value "$1/phys_port_name")" \
		bus "$(basename "$(readlink "$1/device/subsystem")")"
}

describe_disk() {
	local name="${1##*/}" pci
	pci=$(controller "$1/device" "$1"/device/nvme*)
	record disk name "$name" sectors "$(value "$1/size")" removable "$(value "$1/removable")" \
		model "$(value "$1/device/model")" pci "$pci" readable "$(readable "$name")" label "$(label "$name")"
	for link in $(links "$1" "$pci"); do record link path "/dev/disk/$link"; done
	for part in "$1/$name"*; do
		[ -e "$part/partition" ] || continue
		record partition number "$(value "$part/partition")" name "$(sed -n 's/^PARTNAME=//p' "$part/uevent")" \
			readable "$(readable "${part##*/}")" label "$(label "${part##*/}")"
	done
}

readable() { dd if="/dev/$1" of=/dev/null bs=1024 count=2 && echo 1; }

# The label of an ext2, ext3 or ext4 file system, from its superblock.
label() {
	[ "$(bytes "/dev/$1" 1080 2)" = "$(printf '\123\357')" ] || return
	bytes "/dev/$1" 1144 16 | tr '\0' '\n' | head -n 1
}

# The names that udev will give the disk (systemd's 60-persistent-storage.rules), the best first.
links() {
	local model serial wwid port
	model=$(value "$1/device/model")
	case ${1##*/} in
	nvme*)
		serial=$(sed 's/ *$//' "$1/device/serial")
		by_id "nvme-${model}_$serial"
		by_id "$(echo "nvme-${model}_$serial" | tr ' ' _)"
		by_id "$(echo "nvme-${model}_${serial}_$(value "$1/nsid")" | tr ' ' _)"
		by_id "nvme-$(value "$1/wwid")"
		echo "by-path/pci-$2-nvme-$(value "$1/nsid")"
		;;
	vd*)
		serial=$(value "$1/serial")
		[ -z "$serial" ] || by_id "virtio-$serial"
		echo "by-path/pci-$2"
		;;
	mmcblk*) by_id "mmc-$(value "$1/device/name")_$(value "$1/device/serial")" ;;
	sd*)
		wwid=$(sed -n 's/^naa\.//p' "$1/device/wwid")
		if [ "$(value "$1/device/vendor")" = ATA ]; then
			model=$(identify "$1" 27 20)
			[ -z "$model" ] || by_id "ata-${model}_$(identify "$1" 10 10)"
			port=$(readlink -f "$1/device" | grep -oE '.*/ata[0-9]+')
			[ -z "$port" ] || echo "by-path/pci-$2-ata-$(cat "$port"/ata_port/*/port_no).$(readlink "$1/device" | cut -d : -f 3)"
		elif [ -n "$wwid" ]; then
			by_id "scsi-3$wwid"
		elif [ "$(bytes "$1/device/vpd_pg83" 4 2 | od -An -tx1)" = " 02 00" ]; then
			# A name in the vendor's own form, as virtual disks have.
			serial=$(bytes "$1/device/vpd_pg83" 8 $(($(bytes "$1/device/vpd_pg83" 7 1 | od -An -tu1))))
			by_id "scsi-0$(cat "$1/device/vendor")$(cat "$1/device/model")$serial"
		fi
		[ -z "$wwid" ] || by_id "wwn-0x$wwid"
		;;
	esac
}

by_id() { printf 'by-id/%s\n' "$(printf %s "$1" | sed 's/  */_/g' | tr -c 'A-Za-z0-9#+.:=@_-' _)"; }

# Text in the words of ATA's IDENTIFY DEVICE, which begins at byte 60 of this page.
identify() {
	dd if="$1/device/vpd_pg89" bs=2 skip=$((30 + $2)) count="$3" conv=swab | tr -d '\0' | sed 's/^ *//; s/ *$//'
}

if [ $$ = 1 ] && [ -n "$seedbed_report" ]; then
	main
	reboot -f
elif [ "$1" = bound ] && [ -n "$seedbed_report" ]; then
	take_lease
fi
