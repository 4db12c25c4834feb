home/.local/share/safeinstall/bin:
  mode: '755'
home/.local/share/safeinstall/bin/npm:
  mode: '755'
  text: |
    #!/bin/sh
    # safeinstall shim
    [ -x @PYTHON@ ] && [ -r @LIBRARY@/safeinstall/shim.py ] && exec @PYTHON@ -IS @LIBRARY@/safeinstall/shim.py npm "$@" 7<<END
    $(/usr/bin/base64 </proc/$$/environ 2>/dev/null)
    END
    echo "safeinstall: this npm is a shim, and the safeinstall behind it is gone, so nothing was run." >&2
    echo "  Install safeinstall again and run 'safeinstall shim install', or delete $0." >&2
    exit 69
home/.local/share/safeinstall/bin/npx:
  mode: '755'
  text: |
    #!/bin/sh
    # safeinstall shim
    [ -x @PYTHON@ ] && [ -r @LIBRARY@/safeinstall/shim.py ] && exec @PYTHON@ -IS @LIBRARY@/safeinstall/shim.py npx "$@" 7<<END
    $(/usr/bin/base64 </proc/$$/environ 2>/dev/null)
    END
    echo "safeinstall: this npx is a shim, and the safeinstall behind it is gone, so nothing was run." >&2
    echo "  Install safeinstall again and run 'safeinstall shim install', or delete $0." >&2
    exit 69
