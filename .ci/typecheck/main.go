// Typecheck checks the packages in the working folder for each platform that it is given, as
// in darwin/arm64. A build would compile all the libraries again, and take six times as long.
//
// It is a module of its own so that x/tools is no dependency of phx.
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, platform := range os.Args[1:] {
		goos, goarch, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo,
			Env:  append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch),
		}, "./...")
		if err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("phx does not build for %s", platform)
		}
		log.Printf("%s: %d packages", platform, len(loaded))
	}
}
