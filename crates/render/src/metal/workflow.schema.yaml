type: object
description: >-
  How to install the Hardware of the same name. Nothing runs until the machine is armed, by a key
  NAME_NONCE in the Secret tinkerbell/armed, and each key runs once.
required: [spec]
properties:
  spec:
    type: object
    x-kubernetes-validations:
      - rule: has(self.image) != has(self.harvester)
        message: give exactly one of image and harvester
    properties:
      installed:
        type: boolean
        description: Whether the machine is known to be installed. Then arming it does nothing.
        default: false
      image:
        type: string
        description: The address of a raw disk image, compressed with xz, to write to the disk.
        pattern: ^https?://[A-Za-z0-9/.:_~%+=-]+\.raw\.xz$
      harvester:
        type: object
        description: Or Harvester's installer, to start. Its config is the value of the key that arms the machine.
        required: [kernel, initrd, rootfs, configs]
        properties:
          kernel: &file
            type: string
            pattern: ^https?://[A-Za-z0-9/.:_~%+=-]+$
          initrd: *file
          rootfs: *file
          configs:
            type: string
            description: The address under which the keys of the Secret are served.
            pattern: ^https?://[A-Za-z0-9/.:_~%+=-]+$
  status:
    type: object
    properties:
      state:
        type: string
        description: INSTALLED, UNARMED, NO HARDWARE, KEY SPENT, or the state of Tinkerbell's own Workflow.
      spent:
        type: array
        description: A short hash of each key that has run.
        items: { type: string }
