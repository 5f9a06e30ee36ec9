#pragma once

#include "support/os/fork.hpp"
