package tempfile

import "os"

// foreign reports false: Windows gives each user a temporary folder of their own.
func foreign(os.FileInfo) bool { return false }
