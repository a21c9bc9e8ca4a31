/* Calls that name a file and leave no descriptor. */
#pragma once
#include "objects.h"
