add_library(tilestep_emu INTERFACE)
