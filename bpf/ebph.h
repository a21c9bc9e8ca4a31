/*
 * The definitions that the daemon reads too. ebph/kernel/layout.py builds its ctypes from these
 * files, so keep them to integer defines, plain enums, and structs with one field per declaration.
 */
#pragma once
#include "shared/programs.h"
#include "shared/profile.h"
#include "shared/thread.h"
#include "shared/response.h"
#include "shared/recording.h"
#include "shared/control.h"
#include "shared/events.h"
#include "shared/access.h"
#include "shared/names.h"
#include "shared/counters.h"
