//! The boot server: DHCP, proxy DHCP, TFTP and HTTP.
