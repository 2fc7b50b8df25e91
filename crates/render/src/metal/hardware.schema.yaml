type: object
description: A machine that Tinkerbell knows. It is refused network boot except while the Workflow of the same name runs.
required: [spec]
properties:
  spec:
    type: object
    required: [mac, disk]
    properties:
      mac:
        type: string
        description: The MAC address of the NIC that it boots from, in lower case.
        pattern: ^[0-9a-f][02468ace](:[0-9a-f]{2}){5}$
      disk:
        type: object
        description: The disk that an install erases.
        required: [path, bytes]
        properties:
          path:
            type: string
            pattern: ^/dev/[A-Za-z0-9/#+.:=@_-]+$
          bytes:
            type: integer
            format: int64
            description: Its size. An install refuses a disk that is more than a tenth off.
            minimum: 1000000000
      held:
        type: boolean
        description: Whether a workstation boots it for now. Tinkerbell is then not told of it, and so does not answer it.
        default: false
      loader:
        type: string
        description: The iPXE build. snponly uses the firmware's NIC driver, and ipxe its own.
        enum: [snponly, ipxe]
        default: snponly
